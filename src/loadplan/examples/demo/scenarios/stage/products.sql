insert into products from read_csv('inbox/products.csv');
