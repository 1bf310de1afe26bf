-- The active schedules that a scheduler has seen. One without a row starts from the present.
create table lp_schedules (
    project text not null,
    plan text not null,
    schedule text not null,  -- its identity
    context text not null,  -- '' for none
    armed_at {time} not null,
    recorded_to {time} not null,  -- its fire times up to here are in lp_fires
    primary key (project, plan, schedule, context)
);

-- Operators' overrides of `active`.
create table lp_schedule_switches (
    project text not null,
    plan text not null,
    schedule text not null,
    number integer not null,
    siblings text not null,  -- JSON: the plan's schedules at that time. One that is not among them was edited since.
    active {bool} not null,
    switched_by text not null,
    switched_at {time} not null,
    primary key (project, plan, schedule)
);

create table lp_fires (
    id {serial},
    project text not null,
    plan text not null,
    schedule text not null,
    context text not null,
    slot text not null,  -- the fire time, or the instance that an `after` follows
    fire_at {time} not null,
    load_date text not null,
    state text not null check (state in ('due', 'running', 'done', 'failed', 'missed', 'refused')),
    start_key text not null unique,  -- of the run that is due or running. Each change of state gives a new one.
    due_at {time} not null,
    deadline {time},
    watched {bool} not null,  -- its deadline is neither met nor reported
    stop_after {time},
    chain text not null,  -- JSON: the plans whose `after` led here
    reason text,
    instance_id {bigint} references lp_instances on delete set null,
    resumes {bigint} references lp_instances on delete set null,  -- an unfinished instance that goes first
    cycle integer not null,
    attempt integer not null,
    tries integer not null,  -- at starting this run's process
    began_at {time},
    late_at {time},
    -- However many schedulers see a fire time, it is recorded once.
    unique (project, plan, schedule, context, slot),
    check (not watched or deadline is not null),
    check (state not in ('missed', 'refused') or reason is not null)
);
create index lp_open_fires on lp_fires (project) where state in ('due', 'running');
create index lp_watched_fires on lp_fires (project, deadline) where watched;
create index lp_fires_by_time on lp_fires (project, plan, schedule, fire_at);
create index lp_fires_of_instance on lp_fires (instance_id);
create index lp_fires_resuming on lp_fires (resumes) where resumes is not null;
create index lp_runs_by_end on lp_runs (ended_at) where ended_at is not null;

create table lp_alerts (
    id {serial},
    project text not null,
    topic text not null,  -- what it is about. However many processes notice that, it is raised once.
    kind text not null check (kind in ('error', 'warning', 'late', 'missed', 'refused', 'lost')),
    plan text not null,
    context text,
    instance_id {bigint},
    run_number integer,
    title text not null,
    body text not null,
    raised_at {time} not null,
    unique (project, topic)
);

create table lp_deliveries (
    alert_id {bigint} not null references lp_alerts on delete cascade,
    target text not null,  -- where its URL is written, and never the URL
    tries integer not null,
    due_at {time},  -- null once it is sent or given up
    sent_at {time},
    error text,
    primary key (alert_id, target),
    check (sent_at is null or due_at is null)
);
create index lp_due_deliveries on lp_deliveries (due_at) where due_at is not null;

-- Projects whose runs a scheduler has watched.
create table lp_watches (
    project text primary key,
    since {time} not null,
    watched_to {time} not null,
    url text,  -- of its console
    by_version_until {time} not null default 0  -- some scheduler has no checkout, so all go by the current version
);
