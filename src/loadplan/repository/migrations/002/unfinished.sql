-- The first and the last of its runs that were admitted.
alter table lp_instances add column first_run {bigint};
alter table lp_instances add column last_run {bigint};
-- From the admission of a run, until one succeeds or the instance is abandoned.
alter table lp_instances add column is_open {bool} not null default false;
alter table lp_instances add column abandoned_by text;
alter table lp_instances add column abandoned_at {time};

update lp_instances set
    first_run = (select min(id) from lp_runs where instance_id = lp_instances.id),
    last_run = (select max(id) from lp_runs where instance_id = lp_instances.id)
where admitted;
update lp_instances set is_open = true where last_run in (select id from lp_runs where status not in ('done', 'warning'));

-- Format 1 forgot a failed instance once a later one had the same work, or a schedule's date was given by hand.
update lp_instances set is_open = false, abandoned_by = 'migration', abandoned_at = {now}
where is_open and last_run in (select id from lp_runs where status = 'error') and exists (
    select 1 from lp_instances later
    where later.project = lp_instances.project and later.plan = lp_instances.plan and later.id > lp_instances.id
        and later.admitted and coalesce(later.context, '') = coalesce(lp_instances.context, '')
        and (later.work = lp_instances.work or later.arguments = lp_instances.arguments)
);
insert into lp_audit (acted_at, actor, action, project, plan, instance_id)
select abandoned_at, abandoned_by, 'abandon', project, plan, id from lp_instances where abandoned_by is not null order by id;

drop index lp_instances_of_work;
alter table lp_instances drop column work;
create index lp_open_instances on lp_instances (project, last_run) where is_open;
