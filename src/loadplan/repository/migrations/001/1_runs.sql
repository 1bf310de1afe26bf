-- Times are seconds since 1970, UTC. The views are the interface for users; these tables are not.

-- Frozen trees and the code that sessions ran, each stored once.
create table lp_texts (
    digest text primary key,
    body text not null
);

create table lp_instances (
    id {serial},
    global_id text not null unique,
    project text not null,
    plan text not null,
    context text,
    arguments text not null,  -- JSON
    work text not null,  -- instances of a plan in a context do the same work if this is equal
    startup_values text not null,  -- JSON, without secrets
    tree text not null references lp_texts,
    admitted {bool} not null default false,  -- a run of it has got past the concurrency and unfinished-work rules
    load_timestamp text,
    load_date text
);
create index lp_instances_of_plan on lp_instances (project, plan, id);
create index lp_instances_of_project on lp_instances (project, id);
-- Only the start of `work`, as PostgreSQL limits the length of an index's entry.
create index lp_instances_of_work on lp_instances (project, plan, substr(work, 1, 200), id);

create table lp_runs (
    id {serial},
    instance_id {bigint} not null references lp_instances on delete cascade,
    number integer not null check (number >= 1),
    status text not null check (status in ('waiting', 'running', 'done', 'warning', 'error')),
    owner text not null,  -- a random token; only the process that holds it may write to the run
    lock text not null,  -- the file that the owner holds while it lives
    lease {time} not null,  -- how long it may go without a write before other machines take it for dead
    agent text not null,
    pid integer not null,
    started_by text not null,
    slots integer not null,
    log_level integer not null,
    claims text not null references lp_texts,  -- JSON: what its steps need besides a slot, for forecasts
    started_at {time} not null,
    ended_at {time},
    reason text,
    return_code text,
    error text,
    stop text check (stop in ('normal', 'immediate')),
    stopped_by text,
    disowned {bool} not null default false,  -- recovery has begun, and the owner may write no more
    last_write {bigint} not null default 0,  -- its number, so that one whose answer was lost is not made twice
    seen_at {time} not null,  -- by the repository's clock
    version integer,  -- of the project, whose code it ran; null for a checkout's
    start_key text unique,  -- however often a start with this key is asked for, it makes one run
    unique (instance_id, number),
    check ((ended_at is null) = (status in ('waiting', 'running')))
);
-- However many people restart an instance at once, it has one live run.
create unique index lp_one_live_run on lp_runs (instance_id) where ended_at is null;
create index lp_failed_runs on lp_runs (id) where status = 'error';

-- The run of each plan and context that began last. Finding it anew would take longer as history grows.
create table lp_latest_runs (
    project text not null,
    plan text not null,
    context text not null,  -- '' for none
    run_id {bigint} not null references lp_runs on delete cascade,
    primary key (project, plan, context)
) {compact};

-- What a live run holds, or waits for, under the concurrency rule.
create table lp_locks (
    run_id {bigint} not null references lp_runs on delete cascade,
    name text not null,
    primary key (run_id, name)
) {compact};

create table lp_steps (
    run_id {bigint} not null references lp_runs on delete cascade,
    position integer not null,
    name text not null,
    kind text not null,
    parent text,
    in_handler {bool} not null,
    -- Spelled with OR, which SQLite checks several times faster than a long IN list.
    status text not null check (
        status = 'waiting' or status = 'queued' or status = 'running' or status = 'done' or status = 'warning'
        or status = 'error' or status = 'done_previously' or status = 'skipped' or status = 'blocked'
        or status = 'not_run'
    ),
    reason text,
    return_code text,
    error text,
    attempt integer not null,
    session_id {bigint},  -- its latest session, which may belong to an earlier run
    queued_at {time},
    started_at {time},
    ended_at {time},
    memory text,  -- JSON: the values, branch and progress that a restart needs
    row_count {bigint},
    inserts {bigint},
    updates {bigint},
    deletes {bigint},
    errors {bigint},
    written {bigint} not null,  -- the run's last_write when this row last changed
    primary key (run_id, position)
) {compact};

create table lp_sessions (
    id {serial},
    run_id {bigint} not null references lp_runs on delete cascade,
    position integer not null,
    attempt integer not null,
    place text not null,
    code text not null references lp_texts,
    connection text,
    keywords text,
    started_at {time} not null,
    checkpoint text,  -- JSON, until its outcome is settled
    ended_at {time},
    return_code text,
    error text,
    row_count {bigint},
    inserts {bigint},
    updates {bigint},
    deletes {bigint},
    errors {bigint},
    logged {bool} not null default true,  -- false: the plan wants no log of it, and only its result is kept
    agent text,  -- the physical one that took it; null if the run's own process did
    check ((ended_at is null) = (return_code is null))
);
create index lp_sessions_of_step on lp_sessions (run_id, position);
-- Partial, so that a plain session costs its run nothing more.
create index lp_failed_sessions on lp_sessions (run_id, id) where return_code <> '0';
create index lp_sessions_of_keywords on lp_sessions (keywords, run_id) where keywords is not null;
create index lp_sessions_of_agent on lp_sessions (agent, run_id) where agent is not null;

create table lp_tasks (
    session_id {bigint} not null references lp_sessions on delete cascade,
    number integer not null,
    place text not null,
    name text,  -- of the procedure's task or the package's step
    code text not null,
    started_at {time} not null,
    ended_at {time},
    status text not null check (status = 'done' or status = 'running' or status = 'error' or status = 'rolled_back'),
    error text,
    row_count {bigint},
    inserts {bigint},
    updates {bigint},
    deletes {bigint},
    errors {bigint},
    primary key (session_id, number)
);

create table lp_output (
    id {serial},
    session_id {bigint} not null references lp_sessions on delete cascade,
    text text not null
);
create index lp_output_of_session on lp_output (session_id, id);

create table lp_marks (
    instance_id {bigint} not null references lp_instances on delete cascade,
    step text not null,
    marked_by text not null,
    marked_at {time} not null,
    primary key (instance_id, step)
);

-- Operators' overrides of `enabled`. The step root_step stands for the whole plan.
create table lp_switches (
    project text not null,
    plan text not null,
    step text not null,
    enabled {bool} not null,
    switched_by text not null,
    primary key (project, plan, step)
);

-- The values that variables with `keep` had in steps that succeeded. The latest is the next run's default.
create table lp_values (
    id {serial},
    project text not null,
    context text not null,  -- '' for none
    home text not null,  -- the file that declares it
    name text not null,
    value text,
    stored_at {time} not null,
    instance_id {bigint} not null,
    step text not null
);
create index lp_values_of_variable on lp_values (project, context, home, name, id);

create table lp_audit (
    id {serial},
    acted_at {time} not null,
    actor text not null,
    action text not null,
    project text,
    plan text,
    instance_id {bigint},
    step text,
    version integer
);

-- Never changed or purged: steps pin them, and restarts and rollbacks return to them.
create table lp_versions (
    project text not null,
    number integer not null check (number >= 1),
    digest text not null,
    pins text not null,  -- JSON
    stored_by text not null,
    stored_at {time} not null,
    bundle {blob} not null,
    primary key (project, number),
    unique (project, digest)
);

create table lp_current_versions (
    project text primary key,
    number integer not null,
    foreign key (project, number) references lp_versions
);

create table lp_settings (
    name text primary key,
    value text not null
);
