-- Format 1 put whole errors into the alerts of runs. Their text is kept for operators, and is sent to nobody.
alter table lp_alerts add column may_quote_data {bool} not null default false;
update lp_alerts set may_quote_data = true where instance_id is not null;
