# yaml-language-server: $schema=../.loadplan/plan.schema.json
# inbox/orders.csv has a decimal comma in order 1005, so the first run fails. 'loadplan demo' tells the story.
description: Append three files to staging, then build the mart
steps:
  - run: tables
  - name: staging
    parallel:
      - run: stage/customers
      - run: stage/products
      - run: stage/orders
  - name: mart
    serial:
      - run: mart/sales
      - run: mart/revenue
