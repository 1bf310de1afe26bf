# yaml-language-server: $schema=../.loadplan/plan.schema.json
# As it is, load_type is 10. Take the other branches with --var load_type=20 and --var load_type=5.
description: A variable chooses how to load
steps:
  - name: table
    sql: create table if not exists products (code text, price decimal(10, 2), loaded_by text)
  - case: load_type
    when:
      - {name: delta, equals: 10, steps: [{run: add_new}]}
      - {name: full, at_least: 20, steps: [{run: reload}]}
    else:
      - name: complain
        shell: echo "there is no load type $load_type" >&2; exit 1
