-- The outlines of instances, and the results that ODI's clients ask for.

-- name: tree_of_instance
select tree from lp_instances where id = :id

-- name: root_of_outline
select number from lp_outlines where outline = :outline and prefix = 'root_step'

-- name: step_numbers
select step, id from lp_step_numbers where project = :project and plan = :plan

-- name: add_step_number
insert into lp_step_numbers (project, plan, step) values (?, ?, ?)

-- name: add_outline_step
insert into lp_outlines values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)

-- name: save_outlined
insert into lp_outlined values (?, ?, ?, ?, ?, ?, ?)
on conflict (instance_id) do update set outline = excluded.outline

-- name: drop_unused_outlines
delete from lp_outlines where outline not in (select outline from lp_outlined)

-- name: odi_run
select nb_run, status, return_code, error_message from snp_lpi_run
where project = :project and i_lp_inst = :instance and :run in (0, nb_run) order by nb_run desc limit 1

-- name: odi_session
select sess_status, sess_rc, error_message from snp_session where project = :project and sess_no = :session

-- name: odi_lone_run
-- The latest of the instance, if the session's scenario was started by itself.
select r.instance_id, {odi_status r.status}, {odi_code r.return_code}, r.error
from lp_sessions e
join lp_runs first on first.id = e.run_id
join lp_outlined o on o.instance_id = first.instance_id
join lp_runs r on r.instance_id = o.instance_id
where e.id = :session and o.project = :project and o.root is null order by r.number desc limit 1
