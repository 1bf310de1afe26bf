# yaml-language-server: $schema=.loadplan/project.schema.json
connections:
  warehouse: duckdb:///warehouse.duckdb
variables:
  since: {type: date, default: 2027-01-01, description: The first day to count}
