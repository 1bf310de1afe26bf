-- Contents.objects for PostgreSQL. The DDL is made up from the recorded dependencies: it names what each object
-- uses and nothing more, and unlike pg_get_viewdef it does not wait for a running load's locks.
with relation as (
    select c.oid, relkind, nspname, relname, format('%I.%I', nspname, relname) as name
    from pg_catalog.pg_class c join pg_catalog.pg_namespace n on n.oid = relnamespace
    where relkind in ('r', 'p', 'v', 'm', 'f') and nspname <> 'information_schema' and nspname not like 'pg\_%'
), routine as (
    select p.oid, format('%I.%I()', nspname, proname) as name
    from pg_catalog.pg_proc p join pg_catalog.pg_namespace n on n.oid = pronamespace
    where nspname <> 'pg_catalog'
), rule_use as (
    select distinct ev_class, coalesce('select from ' || used.name, 'select ' || called.name) as query
    from pg_catalog.pg_rewrite w
    join pg_catalog.pg_depend d on d.classid = w.tableoid and d.objid = w.oid
    left join relation used on d.refclassid = 'pg_catalog.pg_class'::regclass and used.oid = d.refobjid
    left join routine called on d.refclassid = 'pg_catalog.pg_proc'::regclass and called.oid = d.refobjid
    where ev_type = '1' and d.refobjid <> ev_class and ev_class in (select oid from relation)
), ddl (oid, text) as (
    select oid, null from relation
    union all
    select r.oid, format(
        'create %s view %s as %s', case when relkind = 'm' then 'materialized' end, name, string_agg(query, ' union ')
    )
    from relation r join rule_use on ev_class = r.oid
    group by r.oid, relkind, name
    union all
    select r.oid, format('create trigger t after insert on %s execute function %s', r.name, routine.name)
    from pg_catalog.pg_trigger join relation r on r.oid = tgrelid join routine on routine.oid = tgfoid
    where not tgisinternal and tgenabled <> 'D'
    union all
    -- The catalog does not say which of its tables a rule writes.
    select distinct r.oid, format('create rule r as on insert to %s do insert into %s', r.name, used.name)
    from pg_catalog.pg_rewrite w join relation r on r.oid = ev_class
    join pg_catalog.pg_depend d on d.classid = w.tableoid and d.objid = w.oid and d.refobjid <> ev_class
    join relation used on d.refclassid = 'pg_catalog.pg_class'::regclass and used.oid = d.refobjid
    where ev_type <> '1'
    union all
    select r.oid, format('create table %s (c references %s)', r.name, parent.name)
    from pg_catalog.pg_constraint join relation r on r.oid = conrelid join relation parent on parent.oid = confrelid
    union all
    -- Under both names, since either may be looked up.
    select unnest(array[r.oid, parent.oid]), format('create table %s partition of %s', r.name, parent.name)
    from pg_catalog.pg_inherits join relation r on r.oid = inhrelid join relation parent on parent.oid = inhparent
)
select current_database(), nspname, relname, text from ddl join relation using (oid)
union all
select current_database(), nspname, '', null from pg_catalog.pg_namespace
