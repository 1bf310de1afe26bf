select error('order ' || order_id || ' is in a currency that inbox/rates.csv lacks') from sales where euros is null;
