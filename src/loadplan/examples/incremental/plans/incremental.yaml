# yaml-language-server: $schema=../.loadplan/plan.schema.json
# This load fails twice, on purpose:
#   loadplan run incremental            stage/returns fails, as its file is late
#   cp late/returns.csv inbox/
#   loadplan restart incremental        Staging resumes there; then mart/check finds no rate for CHF
#   echo CHF,1.10 >> inbox/rates.csv
#   loadplan restart incremental        Mart starts over, with the new rate
description: Staging resumes at its failure, and Mart starts over. It fails on purpose; see this plan's file.
steps:
  - run: tables
  - name: load
    refresh: [last_day]  # read once: restarts keep the value, though Mart has added days since
    serial:
      - name: Staging
        restart: from_failure
        serial:
          - run: stage/clear
          - run: stage/orders
          - run: stage/returns
      - name: Mart
        restart: all_children
        serial:
          - run: mart/clear
          - run: mart/sales
          - run: mart/check
