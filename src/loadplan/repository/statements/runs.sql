-- Statements are portable; those that run for each step take their parameters by position.

-- name: add_text
insert into lp_texts values (?, ?) on conflict do nothing

-- name: text
select body from lp_texts where digest = :digest

-- name: add_instance
insert into lp_instances (global_id, project, plan, context, arguments, startup_values, tree)
values (:global_id, :project, :plan, :context, :arguments, :values, :tree)
returning id

-- name: instance
select id, global_id, project, plan, context, arguments, startup_values, tree, admitted, load_timestamp, load_date,
    first_run, last_run, is_open, abandoned_by, abandoned_at
from lp_instances where id = :id

-- name: latest_instance
select id from lp_instances where project = :project and :context in ('', context) order by id desc limit 1

-- name: latest_instance_of_plan
select id from lp_instances where project = :project and plan = :plan and :context in ('', context)
order by id desc limit 1

-- name: plans
select distinct plan from lp_instances where project = :project

-- name: replace_tree
update lp_instances set tree = :tree where id = :id

-- name: replace_claims
update lp_runs set claims = :claims where id = :id

-- name: drop_steps
delete from lp_steps where run_id = :id

-- name: save_clock
update lp_instances set load_timestamp = :load_timestamp, load_date = :load_date where id = :id

-- name: load_date_at
select max(load_date) from lp_instances where load_timestamp = :load_timestamp

-- name: accepted_before_date
select distinct a.instance_id, a.step from lp_audit a join lp_instances i on i.id = a.instance_id
where a.action = :action and i.project = :project and i.load_date < :load_date

-- name: add_run
insert into lp_runs (
    instance_id, number, status, owner, lock, lease, agent, pid, started_by, slots, log_level, claims, started_at,
    seen_at, version, start_key, db
) values (
    :instance_id, :number, 'waiting', :owner, :lock, :lease, :agent, :pid, :started_by, :slots, :log_level, :claims,
    :start, {now}, :version, :key, :db
)
returning id

-- name: run
select * from lp_runs where instance_id = :instance_id and number = coalesce(:number, number)
order by number desc limit 1

-- name: run_by_key
select * from lp_runs where start_key = :key

-- name: live_runs
-- After an outage of the repository itself, every runner gets a whole lease to come back in.
select {now} < seen_at + lease or {now} < {up_since} + lease, r.* from lp_runs r where ended_at is null

-- name: stop_of_run_if_owner
select coalesce(stop, '') from lp_runs where id = ? and owner = ? and ended_at is null and not disowned

-- name: stamp_write_if_owner
update lp_runs set last_write = last_write + 1, seen_at = {now}
where id = ? and owner = ? and last_write = ? and ended_at is null and not disowned

-- name: last_write
select last_write from lp_runs where id = ?

-- name: disown_if_unheard
update lp_runs set disowned = true where id = :id and ended_at is null and (last_write = :last_write or disowned)

-- name: request_stop_if_live
update lp_runs
set stop = case when stop = 'immediate' then stop else :stop end, stopped_by = coalesce(stopped_by, :actor)
where id = :id and ended_at is null

-- name: explain_run
update lp_runs set reason = :reason where id = :id

-- name: admit_run
update lp_runs set status = 'running', reason = null where id = :id

-- name: admit_instance
update lp_instances
set admitted = true, first_run = coalesce(first_run, :run), last_run = :run, is_open = true, abandoned_by = null,
    abandoned_at = null
where id = :id

-- name: end_run
update lp_runs set status = :status, return_code = :return_code, error = :error, ended_at = :end, reason = null
where id = :id

-- name: add_lock
insert into lp_locks values (?, ?)

-- name: drop_locks
delete from lp_locks where run_id = :id

-- name: rivals
select theirs.name, i.plan, i.id
from lp_runs r
join lp_instances i on i.id = r.instance_id
join lp_locks theirs on theirs.run_id = r.id
join lp_locks ours on ours.run_id = :id and ours.name = theirs.name
where r.ended_at is null and r.id <> :id and (r.status = 'running' or r.id < :id)
order by r.id, theirs.name

-- name: add_step
insert into lp_steps (
    status, reason, return_code, error, attempt, session_id, queued_at, started_at, ended_at, memory,
    row_count, inserts, updates, deletes, errors, run_id, position, name, kind, parent, in_handler, written
) values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)

-- name: save_step
update lp_steps set status = ?, reason = ?, return_code = ?, error = ?, attempt = ?, session_id = ?,
    queued_at = ?, started_at = ?, ended_at = ?, memory = ?,
    row_count = ?, inserts = ?, updates = ?, deletes = ?, errors = ?, written = ?
where run_id = ? and position = ?

-- name: steps
select position, name, kind, parent, in_handler, status, reason, return_code, error, attempt, session_id,
    queued_at, started_at, ended_at, memory, row_count, inserts, updates, deletes, errors
from lp_steps where run_id = :id order by position

-- name: recent_sessions_done
select s.name, e.ended_at - e.started_at, e.row_count
from lp_sessions e
join lp_steps s on s.run_id = e.run_id and s.position = e.position
where e.return_code = '0' and e.run_id in (
    select r.id from lp_runs r where r.instance_id in (
        select id from lp_instances
        where project = :project and plan = :plan and coalesce(context, '') = :context and id < :before and admitted
        order by id desc limit :instances
    )
)

-- name: open_session
insert into lp_sessions (id, run_id, position, attempt, place, code, connection, keywords, started_at, checkpoint)
values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)

-- name: reserve_ids
select nextval(pg_get_serial_sequence(?, 'id')) from generate_series(1, ?)

-- name: save_checkpoint
update lp_sessions set checkpoint = ? where id = ?

-- name: end_session
update lp_sessions set last_checkpoint = checkpoint, checkpoint = case when ? then checkpoint end,
    ended_at = ?, return_code = ?, error = ?, row_count = ?, inserts = ?, updates = ?, deletes = ?, errors = ?
where id = ?

-- name: sessions
select e.id, r.number, e.position, s.name, e.attempt, e.place, e.code, e.connection, e.keywords, e.started_at,
    e.checkpoint, e.ended_at, e.return_code, e.error, e.row_count, e.inserts, e.updates, e.deletes, e.errors, e.logged,
    coalesce(e.agent, r.agent)
from lp_runs r
join lp_sessions e on e.run_id = r.id
join lp_steps s on s.run_id = e.run_id and s.position = e.position
where r.instance_id = :instance_id and r.number = coalesce(:number, r.number) and e.id > :after
order by e.id

-- name: has_sessions_in_doubt
select 1 from lp_sessions where run_id = :id and checkpoint is not null limit 1

-- name: save_task
insert into lp_tasks (
    session_id, number, place, name, code, started_at, ended_at, status, error, uncommitted,
    row_count, inserts, updates, deletes, errors
) values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
on conflict (session_id, number) do update set
    started_at = excluded.started_at, ended_at = excluded.ended_at, status = excluded.status, error = excluded.error,
    row_count = excluded.row_count, inserts = excluded.inserts, updates = excluded.updates,
    deletes = excluded.deletes, errors = excluded.errors, uncommitted = excluded.uncommitted

-- name: end_running_tasks
update lp_tasks set status = :status, ended_at = :end where session_id = :id and status = 'running'

-- name: commit_tasks
update lp_tasks set status = 'done', ended_at = coalesce(ended_at, :end), uncommitted = null
where session_id = :id and uncommitted = :token

-- name: roll_back_tasks
update lp_tasks set status = case status when 'done' then 'rolled_back' else status end, uncommitted = null,
    row_count = 0, inserts = 0, updates = 0, deletes = 0, errors = 0
where session_id = :id and uncommitted <> ''

-- name: tasks
select number, place, code, started_at, ended_at, status, error, row_count, inserts, updates, deletes, errors, name,
    {is_in_doubt t}
from lp_tasks t where session_id = :id and number > :after order by number limit :limit

-- name: drop_tasks
delete from lp_tasks where session_id = :id

-- name: drop_output
delete from lp_output where session_id = :id

-- name: unlog_session
update lp_sessions set logged = false where id = :id

-- name: add_output
insert into lp_output (session_id, text) values (?, ?)

-- name: output
select text from lp_output where session_id = :id order by id

-- name: replace_startup_values
update lp_instances set startup_values = :values where id = :id

-- name: add_mark
insert into lp_marks values (:instance_id, :step, :actor, :at) on conflict do nothing

-- name: add_marked_step
insert into lp_marked_steps values (?, ?, ?, ?, ?) on conflict do nothing

-- name: drop_mark
delete from lp_marks where instance_id = :instance_id and step = :step

-- name: drop_marked_step
delete from lp_marked_steps where instance_id = :instance_id and step = :step

-- name: marked_steps
select step, marked_by, marked_at from lp_marked_steps where instance_id = :instance_id and from_run <= :number

-- name: marks
select step, marked_by, marked_at from lp_marks where instance_id = :instance_id

-- name: set_switch
insert into lp_switches values (:project, :plan, :step, :enabled, :actor)
on conflict (project, plan, step) do update set enabled = excluded.enabled, switched_by = excluded.switched_by

-- name: drop_switch
delete from lp_switches where project = :project and plan = :plan and step = :step

-- name: switches
select step, enabled, switched_by from lp_switches where project = :project and plan = :plan

-- name: audit
insert into lp_audit (acted_at, actor, action, project, plan, instance_id, step, version)
values (:at, :actor, :action, :project, :plan, :instance_id, :step, :version)

-- name: instance_ages
select i.id, i.plan, i.context, i.admitted, r.status, r.ended_at,
    i.id in (select instance_id from lp_runs where id in (
        select run_id from lp_latest_runs l where {is_spared l}
        union select run_id from lp_earlier_loads l where {is_spared l}
    ))
from lp_instances i join lp_runs r on r.instance_id = i.id
where i.project = :project and i.plan = coalesce(:plan, i.plan)
    and r.number = (select max(number) from lp_runs where instance_id = i.id)
order by i.id

-- name: drop_instance_if_idle
delete from lp_instances
where id = :id and not exists (select 1 from lp_runs where instance_id = :id and (ended_at is null or ended_at > :before))
    and not exists (
        select 1 from lp_runs r join lp_latest_runs l on l.run_id = r.id where r.instance_id = :id and {is_spared l}
    )
    and not exists (
        select 1 from lp_runs r join lp_earlier_loads l on l.run_id = r.id where r.instance_id = :id and {is_spared l}
    )

-- name: unlog_instance
update lp_sessions set logged = false
where logged and ended_at <= :before and run_id in (select id from lp_runs where instance_id = :id)

-- name: drop_unlogged_tasks
delete from lp_tasks where session_id in (
    select e.id from lp_sessions e join lp_runs r on r.id = e.run_id where r.instance_id = :id and not e.logged
)

-- name: drop_unlogged_output
delete from lp_output where session_id in (
    select e.id from lp_sessions e join lp_runs r on r.id = e.run_id where r.instance_id = :id and not e.logged
)

-- name: drop_unused_texts_if_idle
delete from lp_texts
where not exists (select 1 from lp_runs where ended_at is null) and digest in (
    select digest from lp_texts
    except select tree from lp_instances except select claims from lp_runs except select code from lp_sessions
)

-- name: deployed_projects
select project from lp_current_versions order by project

-- name: versions
select v.number, v.digest, v.pins, v.stored_by, v.stored_at, v.number = c.number
from lp_versions v join lp_current_versions c on c.project = v.project
where v.project = :project order by v.number

-- name: bundle
select bundle from lp_versions where project = :project and number = :number

-- name: add_version
insert into lp_versions values (
    :project, (select coalesce(max(number), 0) + 1 from lp_versions where project = :project),
    :digest, :pins, :actor, :at, :bundle
)
returning number

-- name: set_current_version
insert into lp_current_versions values (:project, :number, :overrides_checkout)
on conflict (project) do update set number = excluded.number, overrides_checkout = excluded.overrides_checkout

-- name: overrides_checkout
select 1 from lp_current_versions where project = :project and overrides_checkout

-- name: setting
select value from lp_settings where name = :name

-- name: set_setting
insert into lp_settings values (:name, :value) on conflict (name) do update set value = excluded.value
