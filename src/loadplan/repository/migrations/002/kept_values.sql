-- The address of the database that --db named, or '' for the project's own. An instance_id of 0 is an operator.
alter table lp_values add column db text not null default '';

-- Which databases each kept value describes, and the marks that it has there. Values of format 1 have no row here.
create table lp_value_tracking (
    project text not null,
    context text not null,
    db text not null,
    home text not null,
    name text not null,
    tracking text not null,  -- JSON
    primary key (project, context, db, home, name)
);
