create table lp_backfills (
    id {serial},
    project text not null,
    plan text not null,
    context text,
    first_date text not null,
    last_date text not null,
    arguments text not null,  -- JSON, without secrets
    state text not null check (
        state in ('running', 'interrupted', 'error', 'blocked', 'stopped', 'done', 'incomplete', 'abandoned')
    ),
    reason text,
    load_date text,  -- the date that it has come to
    instance_id {bigint},  -- that loads this date, or that holds it back
    started_by text not null,
    started_at {time} not null,
    ended_at {time},
    owner text not null,  -- these four are as in lp_runs, for the process that starts its runs
    lock text not null,
    agent text not null,
    lease {time} not null,
    seen_at {time} not null,
    check ((ended_at is null) = (state = 'running'))
);
create index lp_running_backfills on lp_backfills (id) where state = 'running';
create index lp_open_backfills on lp_backfills (project) where state not in ('done', 'incomplete', 'abandoned');

create table lp_backfill_dates (
    backfill_id {bigint} not null references lp_backfills on delete cascade,
    load_date text not null,
    action text,  -- null until its turn comes
    instance_id {bigint},  -- which may have been purged
    status text,
    started_at {time},  -- when the backfill last started a run for it
    primary key (backfill_id, load_date)
) {compact};
create index lp_backfill_dates_by_date on lp_backfill_dates (load_date);
create index lp_backfill_dates_of_instance on lp_backfill_dates (instance_id);

-- What purged instances have loaded, so that no backfill loads it again.
create table lp_purged_loads (
    project text not null,
    plan text not null,
    context text not null,  -- '' for none
    load_date text not null,
    instance_id {bigint} not null,
    status text not null,  -- 'error' if it loaded only a part of its rows
    given text not null,  -- JSON: the values that it was started with
    marks text not null  -- JSON: where its databases say that they have the date
);
create index lp_purged_loads_by_date on lp_purged_loads (project, load_date, plan);

create index lp_instances_by_date on lp_instances (project, plan, load_date);
