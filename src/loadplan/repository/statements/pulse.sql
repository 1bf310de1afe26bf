-- name: newest_run
select max(id) from lp_runs

-- name: outcomes_of_plans
select i.plan, coalesce(i.context, ''), r.status, r.started_at, r.ended_at, latest.succeeded_at, i.abandoned_by
from (
    select max(r.id) as id, max(case when r.status <> 'error' then r.ended_at end) as succeeded_at
    from lp_runs r join lp_instances i on i.id = r.instance_id
    where i.project = :project and r.ended_at is not null
    group by i.plan, i.context
) latest
join lp_runs r on r.id = latest.id
join lp_instances i on i.id = r.instance_id

-- name: pulse_of_live_runs
select r.instance_id, r.number, r.status, r.reason, r.stop, r.last_write
from lp_runs r join lp_instances i on i.id = r.instance_id
where r.ended_at is null and i.project = :project order by r.id
