-- The receipt token of a task's transaction, until that is known to have ended. '' if it leaves no receipt.
alter table lp_tasks add column uncommitted text;

update lp_tasks set status = 'rolled_back', row_count = 0, inserts = 0, updates = 0, deletes = 0, errors = 0
where status = 'done' and row_count > 0
    and session_id in (select id from lp_sessions where return_code <> '0' and return_code = 'LOST' and row_count = 0);

-- The steps that marks cover: each marked step, and the unfinished steps inside it.
create table lp_marked_steps (
    instance_id {bigint} not null references lp_instances on delete cascade,
    step text not null,
    from_run integer not null,  -- the number of the instance's latest run when the mark was made
    marked_by text not null,
    marked_at {time} not null,
    primary key (instance_id, step)
) {compact};

with recursive marks as (
    select m.*, (
        select coalesce(max(number), 1) from lp_runs where instance_id = m.instance_id and started_at <= m.marked_at
    ) as from_run
    from lp_marks m
), covered as (
    select m.instance_id, m.step, m.from_run, m.marked_by, m.marked_at, r.id as run_id
    from marks m join lp_runs r on r.instance_id = m.instance_id and r.number = m.from_run
    union all
    select c.instance_id, s.name, c.from_run, c.marked_by, c.marked_at, c.run_id
    from covered c join lp_steps s on s.run_id = c.run_id and s.parent = c.step
    where s.status in ('error', 'blocked', 'not_run') and not s.in_handler
)
insert into lp_marked_steps
select instance_id, step, from_run, marked_by, marked_at from covered where true order by marked_at
on conflict do nothing;

-- The address that --db put in place of the project's own database, or ''. Null for runs of format 1.
alter table lp_runs add column db text;

-- Each database has a last load of its own.
create table lp_old_latest_runs as select * from lp_latest_runs;
drop table lp_latest_runs;
create table lp_latest_runs (
    project text not null,
    plan text not null,
    context text not null,  -- '' for none
    db text not null,  -- that the run's instance began with
    run_id {bigint} not null references lp_runs on delete cascade,
    primary key (project, plan, context, db)
) {compact};
insert into lp_latest_runs select project, plan, context, '', run_id from lp_old_latest_runs;
drop table lp_old_latest_runs;

-- The loaders whose last load is not in their plan's latest run, as when a selection left them out.
create table lp_earlier_loads (
    project text not null,
    plan text not null,
    context text not null,  -- '' for none
    db text not null,
    step text not null,
    run_id {bigint} not null references lp_runs on delete cascade,
    position integer not null,
    primary key (project, plan, context, db, step)
) {compact};
create index lp_earlier_loads_of_run on lp_earlier_loads (run_id);

with runs as (
    select i.project, i.plan, coalesce(i.context, '') as context, r.id,
        i.arguments not like '%"select":[%' and i.arguments not like '%"exclude":[%' as is_whole
    from lp_instances i join lp_runs r on r.instance_id = i.id
    where i.admitted
), last_whole as (
    select project, plan, context, max(case when is_whole then id else 0 end) as id
    from runs group by project, plan, context
), loads as (
    select r.project, r.plan, r.context, s.name, s.run_id, s.position, l.run_id as latest,
        row_number() over (partition by r.project, r.plan, r.context, s.name order by s.run_id desc) as age
    from last_whole w
    join lp_latest_runs l on l.project = w.project and l.plan = w.plan and l.context = w.context and l.run_id > w.id
    join runs r on r.project = w.project and r.plan = w.plan and r.context = w.context and r.id between w.id and l.run_id
    join lp_steps s on s.run_id = r.id and {is_leaf s} and not s.in_handler
)
insert into lp_earlier_loads
select project, plan, context, '', name, run_id, position from loads where age = 1 and run_id <> latest;

-- After a rollback or an import, runs from a checkout take the current version, until the next deploy.
alter table lp_current_versions add column overrides_checkout {bool} not null default false;

-- Where each agent resolves relative paths.
create table lp_agent_folders (
    agent text primary key,
    folder text not null  -- JSON
);

-- The one file that a connection with a relative path means for an instance: the first that a step of it used.
create table lp_database_files (
    instance_id {bigint} not null references lp_instances on delete cascade,
    path text not null,  -- as written
    file text not null,  -- JSON
    primary key (instance_id, path)
);
