-- Contents.objects for PostgreSQL. Most DDL is made up from the recorded dependencies: it names what each object
-- uses and nothing more, and unlike pg_get_viewdef it does not wait for a running load's locks. Where the real text
-- matters, a query for it stands first, up to a semicolon. That is run only if a script uses the object.
with relation as (
    select c.oid, relkind, nspname, relname, format('%I.%I', nspname, relname) as name
    from pg_catalog.pg_class c join pg_catalog.pg_namespace n on n.oid = relnamespace
    where relkind in ('r', 'p', 'v', 'm', 'f', 'S') and nspname <> 'information_schema' and nspname not like 'pg\_%'
), routine as (
    select p.oid, format('%I.%I()', nspname, proname) as name
    from pg_catalog.pg_proc p join pg_catalog.pg_namespace n on n.oid = pronamespace
    where nspname <> 'pg_catalog'
), used (classid, objid, refobjid, expression) as (
    select distinct classid, objid, refobjid, case
        when called.oid is not null then called.name
        when relkind = 'S' then format('nextval(%L)', r.name)
        when r.oid is not null then format('(select from %s)', r.name)
        else format('(1 %s 1)', oprname)
    end
    from pg_catalog.pg_depend
    left join relation r on refclassid = 'pg_catalog.pg_class'::regclass and r.oid = refobjid
    left join routine called on refclassid = 'pg_catalog.pg_proc'::regclass and called.oid = refobjid
    left join pg_catalog.pg_operator o on refclassid = o.tableoid and o.oid = refobjid
    where (r.oid is not null or called.oid is not null or o.oid is not null)
    and deptype = 'n' and refobjid >= 16384 and classid in (
        'pg_catalog.pg_rewrite'::regclass, 'pg_catalog.pg_attrdef'::regclass, 'pg_catalog.pg_constraint'::regclass,
        'pg_catalog.pg_policy'::regclass, 'pg_catalog.pg_trigger'::regclass
    )
), key_action (code, words) as (
    values ('a', 'no action'), ('r', 'restrict'), ('c', 'cascade'), ('n', 'set null'), ('d', 'set default')
), ddl (oid, text) as (
    select oid, null from relation
    union all
    -- Only the text tells whether one of several tables is read for a limit, or to leave rows out.
    select r.oid, case when count(*) = 1 then ''
        else format('select %L || pg_catalog.pg_get_viewdef(%s::oid);', head, r.oid)
    end || head || 'select ' || string_agg(expression, ', ')
    from relation r join pg_catalog.pg_rewrite w on ev_class = r.oid and ev_type = '1'
    join used on classid = w.tableoid and objid = w.oid and refobjid <> r.oid,
    format('create %s view v as ', case when relkind = 'm' then 'materialized' end) head
    group by r.oid, head
    union all
    select tgrelid, format(
        'create trigger t after %s on t execute function %s', concat_ws(
            ' or ', case when tgtype & 4 > 0 then 'insert' end, case when tgtype & 8 > 0 then 'delete' end,
            case when tgtype & 16 > 0 then 'update' end, case when tgtype & 32 > 0 then 'truncate' end
        ), expression
    )
    from pg_catalog.pg_trigger g join used on classid = g.tableoid and objid = g.oid and refobjid <> tgrelid
    where not tgisinternal and tgenabled <> 'D'
    union all
    select ev_class, format('select pg_catalog.pg_get_ruledef(%s::oid)', oid)
    from pg_catalog.pg_rewrite where ev_type <> '1' and ev_enabled <> 'D'
    union all
    select polrelid, format('create policy p on t using (%s)', expression)
    from pg_catalog.pg_policy p join used on classid = p.tableoid and objid = p.oid and refobjid <> polrelid
    union all
    select adrelid, format(
        'create table t (%I int %s (%s))', attname, case attgenerated when '' then 'default' else 'as' end, expression
    )
    from pg_catalog.pg_attrdef d join used on classid = d.tableoid and objid = d.oid and refobjid <> adrelid
    join pg_catalog.pg_attribute on attrelid = adrelid and attnum = adnum
    union all
    select attrelid, format('create table t (%I int default nextval(%L))', attname, s.name)  -- an identity
    from relation s join pg_catalog.pg_depend on classid = 'pg_catalog.pg_class'::regclass and objid = s.oid
    join pg_catalog.pg_attribute on attrelid = refobjid and attnum = refobjsubid
    where relkind = 'S' and deptype = 'i'
    union all
    select d.objid, format('create table t (c %I)', typname)
    from pg_catalog.pg_depend d join pg_catalog.pg_type y on refclassid = y.tableoid and y.oid = refobjid
    where classid = 'pg_catalog.pg_class'::regclass and objsubid > 0 and typtype in ('c', 'd', 'e')
        and d.objid in (select oid from relation where relkind in ('r', 'p'))
    union all
    select conrelid, format('create table t (check (%s))', expression)
    from pg_catalog.pg_constraint c join used on classid = c.tableoid and objid = c.oid and refobjid <> conrelid
    where contype = 'c'
    union all
    select r.oid, format('create table t (c int references %s)', parent.name)
    from pg_catalog.pg_constraint join relation r on r.oid = conrelid join relation parent on parent.oid = confrelid
    where confdeltype in ('a', 'r') and confupdtype in ('a', 'r')
    union all
    select r.oid, format(
        'create table %s (foreign key (%s) references %s (%s) on delete %s on update %s)', r.name,
        (select string_agg(quote_ident(attname), ', ') from pg_catalog.pg_attribute
         where attrelid = conrelid and attnum = any(conkey)),
        parent.name,
        (select string_agg(quote_ident(attname), ', ') from pg_catalog.pg_attribute
         where attrelid = confrelid and attnum = any(confkey)),
        (select words from key_action where code = confdeltype::text),
        (select words from key_action where code = confupdtype::text)
    )
    from pg_catalog.pg_constraint join relation r on r.oid = conrelid join relation parent on parent.oid = confrelid
    where confdeltype not in ('a', 'r') or confupdtype not in ('a', 'r')
    union all
    -- Under both names, since either may be looked up.
    select unnest(array[r.oid, parent.oid]), format('create table %s partition of %s', r.name, parent.name)
    from pg_catalog.pg_inherits join relation r on r.oid = inhrelid join relation parent on parent.oid = inhparent
), own_routine as (
    select oid, name from routine where oid >= 16384 and not exists (
        select from pg_catalog.pg_depend
        where classid = 'pg_catalog.pg_proc'::regclass and objid = routine.oid and deptype = 'e'
    )
), hook (text) as (
    select format('create operator %s (function = %s)', oprname, name)
    from pg_catalog.pg_operator join own_routine f on f.oid = oprcode
    union all
    select format(
        'create cast (t as %s) with function %s %s', casttarget::regtype, name,
        case when castcontext <> 'e' then 'as implicit' end
    )
    from pg_catalog.pg_cast join own_routine f on f.oid = castfunc
    union all
    select format('create domain %s check (%s)', contypid::regtype, expression)
    from pg_catalog.pg_constraint c join used on classid = c.tableoid and objid = c.oid where contypid <> 0
    union all
    -- A function of a row, or an overload of a built-in one.
    select format('create function %s(%s) return 1', left(name, -2), case when typtype = 'c' then 'r' end)
    from own_routine join pg_catalog.pg_proc p using (oid)
    left join pg_catalog.pg_type y on pronargs > 0 and y.oid = proargtypes[0]
    where typtype = 'c' or exists (select from pg_catalog.pg_proc b where b.proname = p.proname and b.oid < 16384)
)
select current_database(), nspname, relname, text from ddl join relation using (oid)
union all
select current_database(), nspname, '', null from pg_catalog.pg_namespace
union all
select current_database(), '', '()', text from hook
