create or replace table dim_time as
select strftime(day, '%Y%m%d')::integer as time_key, day::date as day, strftime(day, '%Y-%m') as month
from range(date '2027-01-01', date '2028-01-01', interval 1 day) as days (day);
