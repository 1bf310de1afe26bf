create schema if not exists stage;
create or replace table stage.customers as select * from read_csv('data/customers.csv');
