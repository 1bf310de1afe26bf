-- What a table held when a loader began, if a later step empties the table or takes a watermark from it.
create table lp_readings (
    instance_id {bigint} not null references lp_instances on delete cascade,
    step text not null,
    measure text not null,  -- such as "count(*) from landing"
    value text not null,  -- as a SQL literal
    primary key (instance_id, step, measure)
);
