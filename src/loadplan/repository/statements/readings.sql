-- name: readings
select step, measure, value from lp_readings where instance_id = ?

-- name: save_reading
insert into lp_readings values (?, ?, ?, ?)
on conflict (instance_id, step, measure) do update set value = excluded.value
