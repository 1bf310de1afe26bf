create or replace table fact_sales as
select sale_id, time_key, product_key, quantity, quantity * price as amount
from clean_sales join dim_product using (code) join dim_time using (day);
