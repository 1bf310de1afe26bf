# yaml-language-server: $schema=../.loadplan/plan.schema.json
description: Two dimensions at once, then five steps one after another
steps:
  - name: dimensions
    parallel:
      - run: dim/product
      - run: dim/time
  - name: facts
    serial:
      - run: fact/extract
      - run: fact/clean
      - run: fact/sales
      - run: fact/monthly
      - run: fact/reconcile
