-- name: add_run_database
insert into lp_run_databases (run_id, context, connection, address, is_override) values (?, ?, ?, ?, ?)
on conflict do nothing

-- name: set_run_database_state
update lp_run_databases set state = ? where run_id = ? and context = ? and connection = ?

-- name: set_dates_origin
update lp_run_databases set dates_origin = ? where run_id = ? and context = ? and connection = ?

-- name: databases_of_instance
select r.number, r.owner, d.context, d.connection, d.address, d.is_override, d.state, r.status = 'done', d.dates_origin
from lp_runs r join lp_run_databases d on d.run_id = r.id
where r.instance_id = ? order by r.number, d.context, d.connection

-- name: marked_loads
-- A context's own database may have got another address, as when a backup is restored on another host.
select i.id, i.load_date, d.dates_origin
from (select id, load_date from lp_instances where project = :project order by id desc limit 1000) i
cross join lp_runs r cross join lp_run_databases d
where r.instance_id = i.id and d.run_id = r.id and d.dates_origin <> '' and (d.address = :address
    or (d.context = :context and d.connection = :connection and not d.is_override and not :is_override))
order by i.id desc

-- name: instance_of_owner
select instance_id from lp_runs where owner = ?

-- name: finished_sessions
-- Agents remove their receipts when a run succeeds.
select s.name, e.connection, e.row_count, case when e.agent is null or r.status = 'error' then e.last_checkpoint end,
    e.return_code = '0'
from lp_runs r
join lp_sessions e on e.run_id = r.id
join lp_steps s on s.run_id = e.run_id and s.position = e.position
where r.instance_id = ? and r.number = ? and (e.return_code = '0' or e.last_checkpoint is not null)
order by e.id
