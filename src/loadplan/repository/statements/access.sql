-- name: users
select name, role, password, added_at from lp_users
where project = :project and name = coalesce(:name, name) order by name

-- name: save_user
insert into lp_users values (:project, :name, :role, :password, :added_at)
on conflict (project, name) do update set role = excluded.role, password = excluded.password

-- name: drop_user
delete from lp_users where project = :project and name = :name

-- name: add_credential
insert into lp_credentials (project, user_name, kind, digest, label, role, added_at, expires_at)
values (:project, :user, :kind, :digest, :label, :role, :added_at, :expires_at)
returning id

-- name: credentials
select id, user_name, kind, label, role, added_at, expires_at from lp_credentials where project = :project order by id

-- name: credential_if_live
select id, user_name, kind, label, role, added_at, expires_at from lp_credentials
where digest = :digest and project = :project and kind = :kind and (expires_at is null or expires_at > :now)

-- name: drop_credential
delete from lp_credentials where project = :project and id = :id

-- name: drop_sign_ins
delete from lp_credentials where project = :project and user_name = :user and kind = :kind

-- name: drop_expired_sign_ins
delete from lp_credentials where kind <> 'token' and expires_at <= :now

-- name: audit_trail
select id, acted_at, actor, action, plan, instance_id, step, version from lp_audit
where (project = :project or project is null) and id < :before and acted_at >= :since and acted_at < :until
    and (:actor = '' or lower(actor) = lower(:actor))
    and (:plan = '' or plan = :plan)
    and (:instance = 0 or instance_id = :instance)
    and (:action = '' or substr(action || ' ', 1, length(:action) + 1) = :action || ' ')
order by id desc limit :limit
