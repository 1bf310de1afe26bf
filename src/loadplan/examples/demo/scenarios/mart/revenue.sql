create or replace table revenue as select country, sum(amount) as amount from sales group by all order by all;
