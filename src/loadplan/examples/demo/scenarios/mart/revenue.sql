create or replace table revenue as
select segment, count(*) as invoices, sum(amount) as amount
from fact_invoice join dim_customer using (customer_key)
group by segment
order by segment;
