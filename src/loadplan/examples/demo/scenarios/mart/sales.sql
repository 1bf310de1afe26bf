insert into sales
select order_id, country, products.name, amount
from orders join customers using (customer_id) join products using (product_id);
