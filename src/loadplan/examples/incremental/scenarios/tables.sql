create table if not exists movements (order_id integer, day date, currency text, amount decimal(10, 2));
create table if not exists sales (order_id integer, day date, euros decimal(10, 2), run_number integer);
