create or replace table sales as
select c.country, o.day, sum(o.amount) as amount
from stage.orders o
join stage.customers c using (customer_id)
where o.day >= ${since}
group by all;
