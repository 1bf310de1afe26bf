# yaml-language-server: $schema=../.loadplan/plan.schema.json
description: Rebuild the revenue mart from the vault's latest rows
steps:
  - graph: ["mart/*"]
