create or replace table monthly_sales as
select month, name as product, sum(amount) as amount
from fact_sales join dim_product using (product_key) join dim_time using (time_key)
group by all;
