insert into orders
select order_id, customer_id, product_id, trim(amount)::decimal(10, 2)
from read_csv('inbox/orders.csv', all_varchar = true);
