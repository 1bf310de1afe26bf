create or replace table dim_customer as
select customer_key, customer_id, name, segment
from hub_customer
join sat_customer_details using (customer_key)
join sat_customer_state state using (customer_key)
qualify row_number() over (
    partition by customer_key order by sat_customer_details.load_timestamp desc, state.load_timestamp desc
) = 1;
