insert into products
select code, price, ${step_name} from read_csv('data/products.csv') anti join products using (code);
