select error('sale ' || sale_id || ' has no product or no day in the dimensions')
from clean_sales anti join fact_sales using (sale_id);
