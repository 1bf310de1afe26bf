create or replace table fact_invoice as
with details as (
    select distinct on (invoice_key) * from sat_invoice_details order by invoice_key, load_timestamp desc
), billed as (
    select distinct on (invoice_key) * from link_invoice_customer order by invoice_key, load_timestamp desc
)
select invoice_id, customer_key, issued_on, amount
from hub_invoice join details using (invoice_key) join billed using (invoice_key);
