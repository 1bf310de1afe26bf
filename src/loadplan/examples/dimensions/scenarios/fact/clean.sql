create or replace table clean_sales as select distinct sale_id, day, upper(code) as code, quantity from raw_sales;
