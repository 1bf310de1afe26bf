-- No table has a key, so a step that ran twice would double its rows.
create table if not exists customers (customer_id integer, name text, country text);
create table if not exists products (product_id integer, name text);
create table if not exists orders (order_id integer, customer_id integer, product_id integer, amount decimal(10, 2));
create table if not exists sales (order_id integer, country text, product text, amount decimal(10, 2));
