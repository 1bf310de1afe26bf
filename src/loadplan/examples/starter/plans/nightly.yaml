# yaml-language-server: $schema=../.loadplan/plan.schema.json
description: Stage two files, then sum up sales
steps:
  - name: staging
    parallel:
      - run: stage/customers
      - {run: stage/orders, retry: {attempts: 2, delay: 1s}}
  - run: mart/sales
