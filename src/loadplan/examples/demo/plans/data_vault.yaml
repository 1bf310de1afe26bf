# yaml-language-server: $schema=../.loadplan/plan.schema.json
# One amount in inbox/invoice.csv has a decimal comma, so the first run fails. 'loadplan demo' tells the story.
description: Add what is new in 20 source files to a Data Vault
steps:
  - name: loaders
    graph: ["stage/*", "hub/*", "link/*", "sat/*"]
