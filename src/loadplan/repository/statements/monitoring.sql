-- A cross join fixes SQLite's order of loops, which has no statistics to go by.

-- name: runs_of_instance
select * from lp_runs where instance_id = :id order by number

-- name: live_runs_of_project
select i.plan, i.context, r.* from lp_runs r cross join lp_instances i
where r.ended_at is null and i.id = r.instance_id and i.project = :project and :context in ('', i.context)

-- name: recent_results
with oldest as materialized (
    select plan, (
        select min(id) from (
            select id from lp_instances i where i.project = :project and i.plan = p.plan and :context in ('', i.context)
            order by id desc limit :limit
        ) recent
    ) as id
    from (select distinct plan from lp_latest_runs where project = :project) p
)
select i.plan, i.id, r.number, i.context, r.status, r.return_code, r.started_at,
    case when r.ended_at is not null then (select sum(ended_at - started_at) from lp_runs where instance_id = i.id) end
from oldest o cross join lp_instances i cross join lp_runs r
where i.project = :project and i.plan = o.plan and i.id >= o.id and :context in ('', i.context)
    and r.instance_id = i.id and r.number = (select max(number) from lp_runs where instance_id = i.id)
order by i.id desc

-- name: switches_of_plans
select plan, enabled, switched_by from lp_switches where project = :project and step = 'root_step'

-- name: loaded_plans
select distinct plan, context from lp_latest_runs where project = :project

-- name: agents_of_runs
select distinct r.agent from lp_runs r cross join lp_instances i where i.id = r.instance_id and i.project = :project

-- name: loaders_by_status
select status, count(*) from lp_steps s where run_id = :id and {is_leaf s} and not in_handler group by status

-- name: failed_steps
select name, parent, return_code, error, session_id, ended_at from lp_steps
where run_id = :id and status = 'error' and not in_handler order by position

-- name: last_failed_task
select number from lp_tasks where session_id = :id and status = 'error' order by number desc limit 1

-- name: count_tasks
select count(*) from lp_tasks where session_id = :id

-- name: steps_written_since
-- A running step's session may change without it, as when an agent takes it.
select s.written, s.parent, s.position, s.name, s.kind, s.status, s.reason,
    -- A step that was marked done has lost its error, and has no return code to show.
    case when s.status <> 'done_previously' or s.error is not null or s.return_code = '0' then s.return_code end,
    s.error, s.attempt,
    s.queued_at, s.started_at, s.ended_at, s.row_count, s.inserts, s.updates, s.deletes, s.errors,
    e.id, r.number,
    case when e.return_code = '0' then 'done' when e.return_code <> '0' then 'error' when e.id > 0 then 'running' end,
    e.started_at, e.ended_at, coalesce(e.agent, r.agent)
from lp_steps s left join lp_sessions e on e.id = s.session_id left join lp_runs r on r.id = e.run_id
where s.run_id = :id and (s.written > :since or s.status = 'running')
order by s.position

-- name: step
select status, reason, return_code, error, attempt, session_id, queued_at, started_at, ended_at, memory,
    row_count, inserts, updates, deletes, errors
from lp_steps where run_id = :id and position = :position
