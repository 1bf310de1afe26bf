create or replace table raw_sales as select * from read_csv('data/sales.csv');
