-- name: add_backfill
insert into lp_backfills (
    project, plan, context, first_date, last_date, arguments, state, started_by, started_at, owner, lock, agent, lease,
    seen_at
) values (
    :project, :plan, :context, :first, :last, :arguments, 'running', :started_by, :start, :owner, :lock, :agent, :lease,
    {now}
)
returning id

-- name: add_backfill_date
insert into lp_backfill_dates (backfill_id, load_date) values (?, ?)

-- name: backfill
select * from lp_backfills where project = :project and id = :id

-- name: recent_backfills
select * from lp_backfills
where project = :project and plan = coalesce(:plan, plan) and :context in ('', context) order by id desc limit :limit

-- name: open_backfills
select * from lp_backfills where project = :project and state not in ('done', 'incomplete', 'abandoned') order by id

-- name: running_backfills
-- While one of its runs is under way, that run renews the lease.
select {now} < b.seen_at + b.lease or {now} < {up_since} + b.lease or exists (
    select 1 from lp_runs r where r.instance_id = b.instance_id and {now} < r.seen_at + r.lease
), b.*
from lp_backfills b where b.state = 'running'

-- name: backfill_that_ran
select b.* from lp_backfill_dates d join lp_backfills b on b.id = d.backfill_id
where d.instance_id = :id and d.action in ('run', 'restart') order by b.id desc limit 1

-- name: take_backfill_if_unchanged
update lp_backfills set state = 'running', reason = null, ended_at = null, owner = :owner, lock = :lock, agent = :agent,
    lease = :lease, seen_at = {now}
where id = :id and owner = :old_owner and state = :state

-- name: move_backfill_if_unchanged
update lp_backfills set state = :state, reason = :reason, load_date = :load_date, instance_id = :instance_id,
    ended_at = :end, seen_at = {now}
where id = :id and owner = :owner and state = :old_state

-- name: backfill_dates
select load_date, action, instance_id, status from lp_backfill_dates where backfill_id = :id order by load_date

-- name: backfill_date
select load_date, action, instance_id, status from lp_backfill_dates where backfill_id = :id and load_date = :day

-- name: days_after
select distinct load_date from lp_instances
where project = :project and plan = :plan and load_date > :day and coalesce(context, '') = :context

-- name: count_backfill_dates
select count(*), count(case when status in ('done', 'warning') then 1 end), count(case when action = 'leave' then 1 end)
from lp_backfill_dates where backfill_id = :id

-- name: save_backfill_date
-- A date that the backfill has loaded itself stays its own, when it finds it loaded later.
update lp_backfill_dates
set action = case when :action = 'skip' and instance_id = :instance_id then action else :action end,
    instance_id = :instance_id, status = :status
where backfill_id = :id and load_date = :load_date

-- name: begin_backfill_date
update lp_backfill_dates set action = :action, instance_id = :instance_id, status = null, started_at = :at
where backfill_id = :id and load_date = :load_date

-- name: backfills_of_date_since
select d.instance_id, b.* from lp_backfill_dates d join lp_backfills b on b.id = d.backfill_id
where d.load_date = :load_date and d.started_at >= :since and b.project = :project and b.plan = :plan
    and coalesce(b.context, '') = :context
order by d.instance_id desc

-- name: add_purged_load
insert into lp_purged_loads values (:project, :plan, :context, :load_date, :instance_id, :status, :given, :marks)

-- name: purged_loads_of_date
select plan, instance_id, status, given, marks from lp_purged_loads
where project = :project and load_date = :load_date and context = :context order by instance_id

-- name: instances_in_other_projects
select id from lp_instances
where project <> :project and plan = :plan and coalesce(load_date, :load_date) = :load_date
    and coalesce(context, '') = :context
order by id

-- name: purged_loads
select instance_id, status, given, marks from lp_purged_loads
where project = :project and plan = :plan and load_date = :load_date and context = :context order by instance_id
