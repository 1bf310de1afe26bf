-- The documented interface for any SQL client: docs/repository.md. They are made anew after every migration.

create view v_runs as
select i.project, i.plan, i.context, i.id as instance_id, i.global_id, r.number as run_number, r.status,
    r.return_code, r.error as error_message, r.started_by, r.agent, i.load_timestamp,
    {utc r.started_at} as start_time, {utc r.ended_at} as end_time, r.ended_at - r.started_at as duration_seconds,
    (
        select count(*) from lp_steps s
        where s.run_id = r.id and {is_leaf s} and not s.in_handler and s.status in ('error', 'blocked')
    ) as number_of_failed_or_disabled_loaders,
    r.version, nullif(r.db, '') as db
from lp_runs r join lp_instances i on i.id = r.instance_id;

create view v_steps as
select i.project, i.plan, i.context, i.id as instance_id, r.number as run_number, s.position as step_number,
    s.name as step, s.kind, s.parent, s.in_handler, s.status, s.reason,
    case when not {is_passed} then s.return_code end as return_code,
    case when not {is_passed} then s.error end as error_message,
    s.attempt as attempts, s.session_id, {utc s.started_at} as start_time, {utc s.ended_at} as end_time,
    s.ended_at - s.started_at as duration_seconds, s.row_count, s.inserts, s.updates, s.deletes, s.errors,
    m.marked_by as marked_done_by, {utc m.marked_at} as marked_done_time
from lp_steps s join lp_runs r on r.id = s.run_id join lp_instances i on i.id = r.instance_id
left join lp_marked_steps m on {is_mark};

create view v_sessions as
select i.project, i.plan, i.context, i.id as instance_id, r.number as run_number, s.name as step,
    e.id as session_id, e.attempt,
    case when e.return_code is null then 'running' when e.return_code = '0' then 'done' else 'error' end as status,
    e.return_code, e.error as error_message, e.connection, e.keywords, coalesce(e.agent, r.agent) as agent,
    {utc e.started_at} as start_time, {utc e.ended_at} as end_time, e.ended_at - e.started_at as duration_seconds,
    e.row_count, e.inserts, e.updates, e.deletes, e.errors
from lp_sessions e
join lp_steps s on s.run_id = e.run_id and s.position = e.position
join lp_runs r on r.id = e.run_id
join lp_instances i on i.id = r.instance_id
where e.logged;

create view v_tasks as
select session_id, number as task_number, name as task, place,
    case when {is_in_doubt t} then 'unknown' else status end as status, error as error_message,
    {utc started_at} as start_time, {utc ended_at} as end_time, ended_at - started_at as duration_seconds,
    case when not {is_in_doubt t} then row_count end as row_count,
    case when not {is_in_doubt t} then inserts end as inserts,
    case when not {is_in_doubt t} then updates end as updates,
    case when not {is_in_doubt t} then deletes end as deletes, code
from lp_tasks t;

create view v_loader_history as
select i.project, i.plan, i.context, s.name as load_object,
    case
        when s.status = 'done_previously' and s.reason like 'its failure was ignored%' and s.return_code <> '0' then 'Failure'
        when s.status in ('done', 'done_previously') or (s.status = 'warning' and s.return_code = '0') then 'Success'
        when s.status in ('error', 'warning') then 'Failure'
        when s.status in ('blocked', 'skipped') then 'Disabled'
        when s.status = 'running' then 'Running'
        else 'Not run'
    end as execution_result,
    s.inserts as number_of_rows_inserted, s.updates as number_of_rows_updated, s.deletes as number_of_rows_deleted,
    case
        when s.status in ('blocked', 'skipped', 'not_run') or {is_passed} then s.reason else s.error
    end as error_description,
    s.status, i.load_timestamp, {utc s.started_at} as start_time, {utc s.ended_at} as end_time,
    s.ended_at - s.started_at as duration_seconds, i.id as instance_id, r.number as run_number, r.id as run_id,
    s.session_id, m.marked_by as marked_done_by, {utc m.marked_at} as marked_done_time, s.position as step_number,
    nullif(r.db, '') as db
from lp_steps s join lp_runs r on r.id = s.run_id join lp_instances i on i.id = r.instance_id
left join lp_marked_steps m on {is_mark}
where {is_leaf s} and not s.in_handler and not (s.status = 'skipped' and s.reason like 'branch not taken%');

-- A cross join makes SQLite start from the small table. "+ 0" hides its statistics from PostgreSQL, which would
-- otherwise take old run numbers for current ones, and walk the whole history to merge them.
create view v_lastload as
select h.* from lp_latest_runs l cross join v_loader_history h
where h.run_id = l.run_id + 0 and not exists (
    select 1 from lp_earlier_loads e
    where e.project = l.project and e.plan = l.plan and e.context = l.context and e.db = l.db and e.step = h.load_object
)
union all
select h.* from lp_earlier_loads e cross join v_loader_history h
where h.run_id = e.run_id + 0 and h.step_number = e.position;

create view v_variables as
select project, nullif(context, '') as context, home as declared_in, name, value, {utc stored_at} as stored_time,
    nullif(instance_id, 0) as instance_id, step,
    id = max(id) over (partition by project, context, db, home, name) as is_latest, nullif(db, '') as db
from lp_values;

create view v_audit as
select {utc acted_at} as action_time, actor, action, project, plan, instance_id, step, version from lp_audit;
