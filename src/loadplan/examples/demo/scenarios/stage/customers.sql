insert into customers from read_csv('inbox/customers.csv');
