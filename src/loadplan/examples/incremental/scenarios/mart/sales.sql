insert into sales
select order_id, day, amount * rate, ${run_number}
from movements left join read_csv('inbox/rates.csv') using (currency);
