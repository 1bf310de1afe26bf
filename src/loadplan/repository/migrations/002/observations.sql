-- Tables that a graph's step touched although its order did not allow for them. A restart goes by these too.
create table lp_observations (
    instance_id {bigint} not null references lp_instances on delete cascade,
    run_number integer not null,
    step text not null,
    observation text not null,  -- JSON
    stands {bool} not null  -- false once the work is rolled back, or is done again
);
create index lp_observations_by_instance on lp_observations (instance_id);

-- Observations that an agent's session has made. It commits only when its run has given the verdict.
create table lp_reviews (
    token text not null references lp_assignments on delete cascade,
    number integer not null,
    observation text not null,  -- JSON
    verdict text,  -- the objection, or '' for none
    primary key (token, number)
);
