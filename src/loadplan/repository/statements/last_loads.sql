-- name: keep_latest_loads
insert into lp_earlier_loads
select l.project, l.plan, l.context, s.name, s.run_id, s.position
from lp_latest_runs l cross join lp_runs r cross join lp_steps s
where l.project = :project and l.plan = :plan and l.context = :context
    and r.id = l.run_id and r.instance_id <> :instance_id and s.run_id = r.id and {is_leaf s} and not s.in_handler
on conflict do nothing

-- name: earlier_loads
select step from lp_earlier_loads where project = :project and plan = :plan and context = :context

-- name: steps_to_load
select name from lp_steps where run_id = :id and status <> 'done_previously'

-- name: drop_earlier_load
delete from lp_earlier_loads where project = ? and plan = ? and context = ? and step = ?

-- name: drop_earlier_loads
delete from lp_earlier_loads where project = :project and plan = :plan and context = :context

-- name: make_latest_run
insert into lp_latest_runs values (:project, :plan, :context, :id)
on conflict (project, plan, context) do update set run_id = excluded.run_id

-- name: selection_of_instance
select project, plan, coalesce(context, ''), arguments, tree from lp_instances where id = :id
