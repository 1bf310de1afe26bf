-- Agents need PostgreSQL. On SQLite these tables are only read, and found empty.

-- name: agents
-- After an outage of the repository itself, every agent gets a whole lease to come back in.
select name, owner, lock, host, pid, max_sessions, lease, state, started_at, seen_at,
    state <> 'stopped' and ({now} < seen_at + lease or {now} < {up_since} + lease),
    coalesce(sessions, 0)
from lp_agents
left join (select agent, count(*) as sessions from lp_assignments where reply is null and holds_slot group by agent) w
    on agent = name
order by name

-- name: register_agent
insert into lp_agents values (:name, :owner, :lock, :host, :pid, :max_sessions, :lease, 'serving', {now}, {now})
on conflict (name) do update set
    owner = excluded.owner, lock = excluded.lock, host = excluded.host, pid = excluded.pid, state = 'serving',
    max_sessions = excluded.max_sessions, lease = excluded.lease, started_at = {now}, seen_at = {now}

-- name: renew_agent_if_owner
update lp_agents set state = :state, seen_at = {now} where name = :name and owner = :owner

-- name: add_assignment
insert into lp_assignments (token, run_id, session_id, work, holds_slot, agent) values (?, ?, ?, ?, ?, ?)

-- name: assignments
select token, session_id, agent, owner, lost, reason, reply from lp_assignments where run_id = ?

-- name: reply
select reply from lp_assignments where token = ?

-- name: move_assignment_if_unclaimed
update lp_assignments set agent = ? where token = ? and owner is null and reply is null

-- name: answer_assignment_if_unclaimed
update lp_assignments set reply = ? where token = ? and owner is null and reply is null

-- name: fence_assignment_if_unanswered
update lp_assignments
set lost = case when session_id is not null then coalesce(lost, agent) end, agent = null, owner = null, reason = null
where token = ? and owner = ? and reply is null

-- name: cancel_assignment
update lp_assignments set cancel = ? where token = ?

-- name: cancel_assignments
update lp_assignments set cancel = 'immediate' where run_id = ?

-- name: fence_assignments
update lp_assignments set agent = null, owner = null where run_id = ? and reply is null

-- name: drop_assignment
delete from lp_assignments where token = ?

-- name: drop_assignments
delete from lp_assignments where run_id = :id

-- name: drop_work_of_agent
delete from lp_assignments where agent = :name and run_id is null

-- name: claim_assignment
-- It may be repeated after an outage. Cancelled work is not begun, but a lost session is still settled.
with claimed as (
    update lp_assignments set owner = :owner
    where token = :token and agent = :name and coalesce(owner, :owner) = :owner and reply is null
        and (cancel is null or lost is not null)
    returning token, run_id, session_id, work, holds_slot, lost, last_write
), named as (
    update lp_sessions e set agent = :name from claimed c where e.id = c.session_id and c.lost is null
)
select c.*, e.checkpoint from claimed c left join lp_sessions e on e.id = c.session_id

-- name: stamp_assignment_if_owner
update lp_assignments set last_write = last_write + 1, reason = ?, reply = ?
where token = ? and owner = ? and last_write = ?
returning case when reply is not null and run_id is not null then pg_notify('loadplan_run_' || run_id, '') end

-- name: last_write_of_assignment
select last_write from lp_assignments where token = ? and owner = ?

-- name: assignments_of_owner
select token, cancel from lp_assignments where owner = ? and reply is null

-- name: run_has_ended
-- The receipts of a failed run show a restart that it has the right database.
select ended_at is not null,
    status = 'error' or exists (select 1 from lp_sessions where run_id = r.id and checkpoint is not null), owner
from lp_runs r where id = ?

-- name: checkpoint
select checkpoint from lp_sessions where id = ?

-- name: has_delivery_tables
select to_regclass('procrastinate_jobs') is not null

-- name: drop_jobs
delete from procrastinate_jobs where queue_name = :queue
