-- What the views of views/2_odi.sql show of instances and their trees. SQL could get it only by parsing JSON.

-- A step keeps its number in all instances of its plan, and no other plan's step has it.
create table lp_step_numbers (
    id {serial},
    project text not null,
    plan text not null,
    step text not null
);
create index lp_step_numbers_of_plan on lp_step_numbers (project, plan);

-- The steps of a frozen tree. Instances with the same tree share them.
create table lp_outlines (
    outline {bigint} not null,
    number {bigint} not null,
    prefix text not null,  -- of `step`, as PostgreSQL limits the length of an index's entry
    step text not null,
    parent {bigint},
    ordinal integer not null,  -- among its siblings
    title text not null,
    kind text not null,
    enabled {bool} not null,
    scenario text,
    scenario_version text,
    restart text,
    ignore_error {bool} not null,
    priority {bigint} not null,
    timeout {bigint} not null,
    max_errors {bigint} not null,
    keywords text,
    variable text,
    operator text,
    operands text,
    primary key (outline, prefix, number),
    unique (outline, number)
) {compact};

create table lp_outlined (
    instance_id {bigint} primary key references lp_instances on delete cascade,
    project text not null,
    outline {bigint} not null,
    root {bigint},  -- the number of root_step; null for a scenario that was started by itself
    title text not null,
    context text not null,
    session_name text
);
create index lp_outlined_of_title on lp_outlined (title, instance_id);
