insert into movements
select order_id, day, currency, -amount from read_csv('inbox/returns.csv') where day > ${last_day};
