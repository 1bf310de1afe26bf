delete from movements;
