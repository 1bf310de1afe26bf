-- name: scheduler_pulse
select (select max(id) from lp_runs), (select max(id) from lp_audit), (select max(id) from lp_fires),
    (select count(*) from lp_runs where ended_at is null),
    (select number from lp_current_versions where project = :project),
    exists (select 1 from lp_watches where project = :project and by_version_until > {now})

-- name: go_by_version
update lp_watches set by_version_until = {now} + :seconds where project = :project

-- name: armed_schedules
select plan, schedule, context, armed_at, recorded_to, rewound_from from lp_schedules where project = :project

-- name: arm_schedule
insert into lp_schedules values (:project, :plan, :schedule, :context, :at, :at, 0) on conflict do nothing

-- name: disarm_schedule
delete from lp_schedules where project = :project and plan = :plan and schedule = coalesce(:schedule, schedule)

-- name: armed_schedule
select armed_at, recorded_to, rewound_from from lp_schedules
where project = :project and plan = :plan and schedule = :schedule and context = :context

-- name: rewind_schedule
update lp_schedules set recorded_to = :at, armed_at = case when armed_at > :at then :at else armed_at end,
    rewound_from = case when rewound_from > recorded_to then rewound_from else recorded_to end
where project = :project and plan = :plan and schedule = :schedule and context = :context

-- name: drop_unstarted_fires_after
delete from lp_fires
where project = :project and plan = :plan and schedule = :schedule and context = :context and fire_at > :at
    and began_at is null and instance_id is null and substr(slot, 1, 8) <> 'instance'

-- name: mark_fires_early
-- Their further attempts and repeats would be due by the wrong clock, and hold up later fire times.
update lp_fires set early = true, watched = false, late_at = null,
    state = case when state = 'due' then 'failed' else state end,
    reason = case when state = 'due' then 'a clock was ahead' else reason end
where project = :project and plan = :plan and schedule = :schedule and :context in ('', context) and fire_at > :at
    and began_at is not null and not early
returning *

-- name: refuse_fire_if_early
update lp_fires set early = false, state = 'refused', reason = :reason
where project = :project and plan = :plan and schedule = :schedule and context = :context and slot = :slot and early

-- name: advance_schedule
update lp_schedules set recorded_to = :at
where project = :project and plan = :plan and schedule = :schedule and context = :context and recorded_to < :at

-- name: schedule_switches
select plan, schedule, number, siblings, active, switched_by, switched_at from lp_schedule_switches
where project = :project order by switched_at

-- name: drop_schedule_switches
delete from lp_schedule_switches where project = :project and plan = :plan

-- name: add_schedule_switch
insert into lp_schedule_switches values (:project, :plan, :schedule, :number, :siblings, :active, :by, :at)

-- name: plans_switched_off
select plan, switched_by from lp_switches where project = :project and step = :step and not enabled

-- name: add_fire
insert into lp_fires (
    project, plan, schedule, context, slot, fire_at, load_date, state, start_key, due_at, deadline, watched, stop_after,
    chain, reason, cycle, attempt, tries, late_at
) values (
    :project, :plan, :schedule, :context, :slot, :at, :load_date, :state, :key, :due, :deadline, :watched, :stop_after,
    :chain, :reason, :cycle, :attempt, :tries, :late_at
) on conflict do nothing

-- name: open_fires
select * from lp_fires where project = :project and state in ('due', 'running') order by id

-- name: overdue_fires
select * from lp_fires where project = :project and watched and deadline <= :now order by id

-- name: recent_fires
select * from lp_fires
where project = :project and plan = coalesce(:plan, plan) and :context in ('', context) and fire_at >= :since
order by fire_at desc, id desc limit :limit

-- name: last_fire
select * from lp_fires where project = :project and plan = :plan and schedule = :schedule and :context in ('', context)
    and not early
order by fire_at desc, id desc limit 1

-- name: fires_of_schedule_since
select * from lp_fires where project = :project and plan = :plan and schedule = :schedule and fire_at >= :since

-- name: late_fires
select * from lp_fires f
where project = :project and late_at is not null and not exists (
    select 1 from lp_fires later
    where later.project = f.project and later.plan = f.plan and later.schedule = f.schedule and not later.early
        and later.fire_at > f.fire_at and later.context = f.context and (later.state = 'done' or later.late_at is not null)
)
order by deadline

-- name: fire_of_instance
select * from lp_fires where instance_id = :id

-- name: begun_fires_of_slot
select * from lp_fires where slot = :slot and began_at is not null order by id

-- name: claim_fire_if_due
update lp_fires set due_at = :until, tries = tries + 1 where start_key = :key and state = 'due' and tries = :tries

-- name: begin_fire_if_due
update lp_fires set state = 'running', reason = null, began_at = coalesce(began_at, :at),
    instance_id = case when resumes is null then :instance_id else instance_id end
where start_key = :key and state = 'due'

-- name: move_fire_if_unchanged
update lp_fires set state = :state, start_key = :key, due_at = :due, reason = :reason, instance_id = :instance_id,
    resumes = :resumes, cycle = :cycle, attempt = :attempt, tries = 0
where start_key = :old_key and state = :old_state

-- name: settle_deadline_if_watched
update lp_fires set watched = false, late_at = :late_at where id = :id and watched

-- name: drop_old_fires
delete from lp_fires where project = :project and fire_at < :before and state not in ('due', 'running') and not watched

-- name: first_successes
select i.id, r.ended_at from lp_runs r join lp_instances i on i.id = r.instance_id
where r.ended_at > :since and r.status in ('done', 'warning') and i.project = :project and i.plan = :plan
    and not exists (
        select 1 from lp_runs e where e.instance_id = i.id and e.number < r.number and e.status in ('done', 'warning')
    )
order by r.ended_at

-- name: plans_that_succeeded
select distinct i.project, i.plan from lp_runs r join lp_instances i on i.id = r.instance_id
where r.ended_at > :since and r.status in ('done', 'warning')

-- name: first_success_of_instance
select min(ended_at) from lp_runs where instance_id = :id and status in ('done', 'warning')

-- name: instances_of_date
select id from lp_instances
where project = :project and plan = :plan and load_date = :load_date and coalesce(context, '') = :context
union all
select id from lp_instances
where project = :project and plan = :plan and load_date is null and coalesce(context, '') = :context
order by id

-- name: add_alert
insert into lp_alerts (project, topic, kind, plan, context, instance_id, run_number, title, body, raised_at)
values (:project, :topic, :kind, :plan, :context, :instance_id, :run_number, :title, :body, :at)
on conflict do nothing returning id

-- name: add_delivery
insert into lp_deliveries (alert_id, target, tries, due_at) values (:alert_id, :target, 0, :at)

-- name: recent_alerts
select * from lp_alerts
where project = :project and plan = coalesce(:plan, plan) and :context in ('', context) order by id desc limit :limit

-- name: deliveries_of_alert
select * from lp_deliveries where alert_id = :id order by target

-- name: due_deliveries
select d.*, a.* from lp_deliveries d join lp_alerts a on a.id = d.alert_id
where d.due_at is not null and d.due_at <= :now and a.project = :project and a.topic = coalesce(:topic, a.topic)
order by d.tries, d.alert_id limit 100

-- name: claim_delivery_if_due
update lp_deliveries set tries = tries + 1, due_at = :until
where alert_id = :alert_id and target = :target and tries = :tries and due_at is not null

-- name: end_delivery_unless_sent
update lp_deliveries set due_at = :due, sent_at = :sent, error = :error
where alert_id = :alert_id and target = :target and sent_at is null

-- name: drop_old_alerts
delete from lp_alerts where project = :project and raised_at < :before

-- name: begin_watch
insert into lp_watches (project, since, watched_to, url) values (:project, :at, :at, :url)
on conflict (project) do update set url = coalesce(excluded.url, lp_watches.url)

-- name: watch
select since, watched_to, url from lp_watches where project = :project

-- name: advance_watch
update lp_watches set watched_to = :at where project = :project and watched_to < :at

-- name: runs_without_alert
select r.* from lp_runs r join lp_instances i on i.id = r.instance_id
where r.ended_at > :since and r.status <> 'done' and i.project = :project
    and not exists (select 1 from lp_alerts a where a.project = i.project and a.topic = 'run ' || r.id)
order by r.ended_at
