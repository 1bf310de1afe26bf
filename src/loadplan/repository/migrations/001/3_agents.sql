-- One row for each name. A process that takes the name over gets a new owner token.
create table lp_agents (
    name text primary key,
    owner text not null,
    lock text not null,  -- the file that the owner holds while it lives
    host text not null,
    pid integer not null,
    max_sessions integer not null check (max_sessions >= 1),
    lease {time} not null,
    state text not null check (state in ('serving', 'draining', 'stopped')),
    started_at {time} not null,
    seen_at {time} not null  -- by the repository's clock
);

-- Work that a live run has given to an agent. The row goes once the run has recorded the reply.
create table lp_assignments (
    token text primary key,
    run_id {bigint} references lp_runs on delete cascade,  -- null for a probe
    session_id {bigint},  -- null for a refresh or a probe
    work text not null,  -- JSON
    holds_slot {bool} not null,
    agent text,  -- who may claim it
    owner text,  -- of the agent that has; only that process may write to the session
    lost text,  -- the agent that had it and was fenced; the next one settles the session and runs nothing
    cancel text check (cancel in ('normal', 'immediate')),
    reason text,  -- what its session waits for
    reply text,  -- JSON
    last_write {bigint} not null default 0,
    check (owner is null or agent is not null)
);
