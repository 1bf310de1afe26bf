-- Takes back what an earlier run of this instance added, which makes Mart safe to start over.
delete from sales where day > ${last_day};
