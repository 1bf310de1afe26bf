-- name: keep_latest_loads
insert into lp_earlier_loads
select l.project, l.plan, l.context, l.db, s.name, s.run_id, s.position
from lp_latest_runs l cross join lp_runs r cross join lp_steps s
where l.project = :project and l.plan = :plan and l.context = :context and l.db = :db
    and r.id = l.run_id and r.instance_id <> :instance_id and s.run_id = r.id and {is_leaf s} and not s.in_handler
on conflict do nothing

-- name: earlier_loads
select step from lp_earlier_loads where project = :project and plan = :plan and context = :context and db = :db

-- name: steps_to_load
select name from lp_steps where run_id = :id and status <> 'done_previously'

-- name: drop_earlier_load
delete from lp_earlier_loads where project = ? and plan = ? and context = ? and db = ? and step = ?

-- name: drop_earlier_loads
delete from lp_earlier_loads where project = :project and plan = :plan and context = :context and db = :db

-- name: make_latest_run
insert into lp_latest_runs values (:project, :plan, :context, :db, :id)
on conflict (project, plan, context, db) do update set run_id = excluded.run_id

-- name: selection_of_instance
select i.project, i.plan, coalesce(i.context, ''), i.arguments, i.tree, r.db
from lp_instances i left join lp_runs r on r.instance_id = i.id and r.number = 1 where i.id = :id

-- name: latest_arguments_of_format_1
select i.arguments from lp_latest_runs l cross join lp_runs r cross join lp_instances i
where l.project = :project and l.plan = :plan and l.context = :context and l.db = ''
    and r.id = l.run_id and r.db is null and i.id = r.instance_id and not exists (
        select 1 from lp_latest_runs where project = :project and plan = :plan and context = :context and db = :db
    )

-- name: place_latest_run
update lp_latest_runs set db = :db where project = :project and plan = :plan and context = :context and db = ''

-- name: place_earlier_loads
update lp_earlier_loads set db = :db where project = :project and plan = :plan and context = :context and db = ''
