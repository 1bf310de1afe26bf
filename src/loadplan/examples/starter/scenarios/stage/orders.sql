create schema if not exists stage;
create or replace table stage.orders as select * from read_csv('data/orders.csv');
