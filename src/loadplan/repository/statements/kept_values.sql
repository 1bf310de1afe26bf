-- name: kept_value
select value, instance_id, stored_at from lp_values
where project = :project and context = :context and db = :db and home = :home and name = :name
order by id desc limit 1

-- name: kept_values
select project, context, db, home, name, value, instance_id, stored_at from lp_values
where id in (select max(id) from lp_values group by project, context, db, home, name)

-- name: add_kept_value
insert into lp_values (project, context, db, home, name, value, stored_at, instance_id, step)
values (:project, :context, :db, :home, :name, :value, :at, :instance_id, :step)

-- name: drop_kept_values
delete from lp_values where project = :project and context = :context and db = :db and home = :home and name = :name

-- name: move_kept_values
update lp_values set context = :new_context, home = :new_home, name = :new_name
where project = :project and context = :context and db = :db and home = :home and name = :name

-- name: place_of_kept_values
select i.project, coalesce(d.address, '')
from lp_runs r
join lp_instances i on i.id = r.instance_id
left join lp_run_databases d on d.run_id = r.id and d.context = :context and d.is_override
where r.id = :id

-- name: value_tracking
select tracking from lp_value_tracking
where project = :project and context = :context and db = :db and home = :home and name = :name

-- name: all_value_tracking
select project, context, db, home, name, tracking from lp_value_tracking

-- name: set_value_tracking
insert into lp_value_tracking values (:project, :context, :db, :home, :name, :tracking)
on conflict (project, context, db, home, name) do update set tracking = excluded.tracking

-- name: drop_value_tracking
delete from lp_value_tracking
where project = :project and context = :context and db = :db and home = :home and name = :name

-- name: lock_holders
select l.name, i.plan, i.id
from lp_runs r join lp_instances i on i.id = r.instance_id join lp_locks l on l.run_id = r.id
where r.ended_at is null
order by r.id, l.name

-- name: sole_project
-- The only project that has run here, unless it is running or has been deployed under that name.
select min(project) from lp_instances
having min(project) = max(project) and not exists (select 1 from lp_runs where ended_at is null)
    and min(project) not in (select project from lp_current_versions)
