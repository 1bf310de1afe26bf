# yaml-language-server: $schema=../.loadplan/plan.schema.json
# The file of exchange rates never comes. Enter the rate yourself, and tell the restart to pass that step:
#   loadplan run orders
#   loadplan sql "insert into rates values ('CHF', 1.10)" --connection warehouse
#   loadplan mark-done orders rates
#   loadplan restart orders
description: A failed step is done by hand and marked done. It fails on purpose; see this plan's file.
steps:
  - name: tables
    sql: |
      create table if not exists orders (order_id integer, currency text, amount decimal(10, 2));
      create table if not exists rates (currency text primary key, rate decimal(10, 4));
  - name: orders
    sql: insert into orders from read_csv('inbox/orders.csv')
  - name: rates
    sql: insert or replace into rates from read_csv('inbox/rates.csv')
  - name: revenue
    sql: create or replace table revenue as select order_id, amount * rate as euros from orders join rates using (currency)
