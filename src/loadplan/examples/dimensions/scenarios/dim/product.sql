create or replace table dim_product as
select row_number() over (order by code) as product_key, code, name, price::decimal(10, 2) as price
from read_csv('data/products.csv');
