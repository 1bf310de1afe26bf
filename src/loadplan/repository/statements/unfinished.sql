-- name: unfinished_runs
select i.plan, i.context, r.* from lp_instances i cross join lp_runs r
where i.project = :project and i.is_open and :context in ('', i.context) and r.status = 'error'
    and r.instance_id = i.id and r.number = (select max(number) from lp_runs where instance_id = i.id)
order by i.last_run desc

-- name: instances_since
-- Instances that repeat each other's steps, code and arguments tell nothing more than the last of them.
select distinct max(i.id) from lp_runs r cross join lp_instances i cross join lp_sessions e
where r.id > :run and i.id = r.instance_id and i.project = :project and i.id <> :id and i.id > :after
    and e.run_id = r.id
group by i.plan, i.context, i.arguments, e.position, e.code, e.return_code
order by 1

-- name: recent_instances
select id from lp_instances where project = :project and plan = :plan and coalesce(context, '') = :context and admitted
order by id desc limit :count

-- name: places_since
-- As in instances_since, the last of the instances that are alike stands for them all, up to instance :apart.
select max(i.id), e.place, e.code from lp_runs r cross join lp_instances i cross join lp_sessions e
where r.id >= coalesce(nullif(:run, 0), (select max(id) - 2000 from lp_runs))
    and i.id = r.instance_id and i.project = :project and e.run_id = r.id
group by i.plan, i.context, i.arguments, e.place, e.code, e.return_code, e.row_count = 0,
    case when i.id >= :apart then i.id end
order by 1

-- name: first_of_last_instances
select min(id) from (select id from lp_instances where project = :project order by id desc limit :count) i

-- name: places_of_other_plans
select distinct i.id, e.place, e.code
from (select max(id) as id from lp_instances where project = :project and plan <> :plan group by plan) i
    cross join lp_runs r cross join lp_sessions e
where r.instance_id = i.id and e.run_id = r.id

-- name: abandon_instance
update lp_instances set is_open = false, abandoned_by = :actor, abandoned_at = :at where id = :id

-- name: close_instance
update lp_instances set is_open = false where id = ?

-- name: unfinished_in_newer_projects
select i.id from lp_instances i
where i.is_open and i.project <> :project
    and (select min(id) from lp_instances where project = i.project)
        > (select coalesce(max(id), 0) from lp_instances where project = :project and plan = :plan)
    and not exists (select 1 from lp_runs where instance_id = i.id and ended_at is null)
order by i.id desc
