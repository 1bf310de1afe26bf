-- Tables of Oracle Data Integrator's repository, as its operators query them: docs/odi.md.

create view snp_lp_inst as
select o.instance_id as i_lp_inst, o.root as i_load_plan, o.title as load_plan_name, i.global_id, o.project
from lp_outlined o join lp_instances i on i.id = o.instance_id
where o.root is not null;

create view snp_lpi_run as
select r.instance_id as i_lp_inst, r.number as nb_run, o.title as load_plan_name, {odi_status r.status} as status,
    {utc r.started_at} as start_date, {utc r.ended_at} as end_date,
    cast(round(r.ended_at - r.started_at) as integer) as duration, r.error as error_message,
    {odi_code r.return_code} as return_code, o.context as context_code, r.agent as agent_name,
    r.started_by as user_name, o.project
from lp_runs r join lp_outlined o on o.instance_id = r.instance_id
where o.root is not null;

create view snp_lpi_step as
select o.instance_id as i_lp_inst, d.number as i_lp_step, d.parent as par_i_lp_step, d.title as lp_step_name,
    case d.kind
        when 'serial' then 'SE' when 'parallel' then 'PA' when 'graph' then 'PA' when 'case' then 'CS'
        when 'when' then 'CW' when 'else' then 'CE' when 'exception' then 'EX' else 'RS'
    end as lp_step_type,
    d.ordinal as step_order, case when d.enabled then '1' else '0' end as ind_enabled,
    d.scenario as scen_name, d.scenario_version as scen_version,
    case
        when d.kind = 'serial' then case d.restart when 'all_children' then 'SC' else 'SF' end
        when d.kind in ('parallel', 'graph') then case d.restart when 'all_children' then 'PA' else 'PF' end
        when {is_leaf d} then case d.restart when 'failed_step' then 'RS' when 'failed_task' then 'RT' else 'RN' end
    end as restart_type,
    case when d.ignore_error then 'I' else 'R' end as except_behavior, d.priority as step_priority,
    d.timeout as step_timeout, case when d.kind = 'parallel' then d.max_errors end as max_par_error,
    d.keywords as sess_keywords, d.variable as var_name,
    case d.operator
        when 'equals' then '=' when 'not_equals' then '<>' when 'less_than' then '<' when 'at_most' then '<='
        when 'greater_than' then '>' when 'at_least' then '>=' when 'in' then 'IN'
        when 'is_null' then case d.operands when 'true' then 'IS NULL' else 'IS NOT NULL' end
    end as var_op,
    case when d.operator <> 'is_null' then d.operands end as var_value, cast(null as text) as var_long_value,
    o.root as i_load_plan, o.project
from lp_outlined o join lp_outlines d on d.outline = o.outline
where o.root is not null;

-- A step that an earlier run did has no counts, so that sums over runs count each row once.
create view snp_lpi_step_log as
select r.instance_id as i_lp_inst, r.number as nb_run, d.number as i_lp_step, {odi_status s.status} as status,
    {utc s.started_at} as start_date, {utc s.ended_at} as end_date, s.session_id as sess_no,
    case when not {is_passed} then {odi_code s.return_code} end as return_code,
    case when not {is_passed} then s.error end as error_message, cast(null as integer) as i_txt_mess,
    coalesce((select keywords from lp_sessions where id = s.session_id), d.keywords) as sess_keywords,
    case when s.status <> 'done_previously' then s.row_count end as nb_row,
    case when s.status <> 'done_previously' then s.inserts end as nb_ins,
    case when s.status <> 'done_previously' then s.updates end as nb_upd,
    case when s.status <> 'done_previously' then s.deletes end as nb_del,
    case when s.status <> 'done_previously' then s.errors end as nb_err,
    o.project, m.marked_by as marked_done_by
from lp_runs r
join lp_outlined o on o.instance_id = r.instance_id
join lp_steps s on s.run_id = r.id
join lp_outlines d on d.outline = o.outline and d.prefix = substr(s.name, 1, 200) and d.step = s.name
left join lp_marked_steps m on {is_mark}
where o.root is not null and s.status <> 'skipped' and s.kind <> 'exception';

-- It joins nothing, since SQLite works a joining view out whole when it is the right side of an outer join.
create view snp_session as
select e.id as sess_no,
    (select coalesce(o.session_name, d.scenario, s.name) from {outline_of e}) as sess_name,
    (select d.scenario from {outline_of e}) as scen_name,
    (select d.scenario_version from {outline_of e}) as scen_version, cast(null as bigint) as parent_sess_no,
    case
        when e.return_code is null then 'R' when e.return_code <> '0' then 'E' when e.error is null then 'D' else 'M'
    end as sess_status,
    {utc e.started_at} as sess_beg, {utc e.ended_at} as sess_end,
    cast(round(e.ended_at - e.started_at) as integer) as sess_dur,
    case
        when e.return_code = 'CANCELLED' and (select stop from lp_runs where id = e.run_id) is not null then 'ODI-1530'
        else {odi_code e.return_code}
    end as sess_rc,
    e.error as error_message, e.row_count as nb_row, e.inserts as nb_ins, e.updates as nb_upd, e.deletes as nb_del,
    e.errors as nb_err, cast(null as bigint) as sb_no, (select o.context from {outline_of e}) as context_code,
    coalesce(e.agent, (select agent from lp_runs where id = e.run_id)) as agent_name,
    (select started_by from lp_runs where id = e.run_id) as user_name, e.keywords as sess_keywords,
    (select o.project from {outline_of e}) as project
from lp_sessions e;

-- Each plan's steps as they were when it last started.
create view snp_lp_step as
select i_lp_step, i_load_plan, par_i_lp_step, lp_step_name, lp_step_type, step_order, ind_enabled, scen_name,
    scen_version, var_name, var_op, var_value, except_behavior, project
from snp_lpi_step where i_lp_inst in (select max(instance_id) from lp_outlined group by root);
