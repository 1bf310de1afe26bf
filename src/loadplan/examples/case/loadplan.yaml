# yaml-language-server: $schema=.loadplan/project.schema.json
connections:
  warehouse: duckdb:///warehouse.duckdb
variables:
  load_type: {type: number, default: 10, description: "10 adds the new products, 20 and above reload them all"}
