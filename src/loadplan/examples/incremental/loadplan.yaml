# yaml-language-server: $schema=.loadplan/project.schema.json
connections:
  warehouse: duckdb:///warehouse.duckdb
variables:
  last_day:
    type: date
    default: 1900-01-01
    refresh: select max(day) from sales
    description: The last day that the mart held when the load began
