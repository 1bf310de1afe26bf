-- Who may use a project's server. No view shows these tables, so no user's query can read them.

create table lp_users (
    project text not null,
    name text not null,
    role text not null check (role in ('viewer', 'operator', 'designer', 'admin')),
    password text,  -- an argon2 hash; null if only tokens and links sign the user in
    added_at {time} not null,
    primary key (project, name)
);

create table lp_credentials (
    id {serial},
    project text not null,
    user_name text not null,
    kind text not null check (kind in ('token', 'session', 'link')),
    digest text not null unique,  -- of a random secret, which is stored nowhere
    label text not null,
    role text check (role in ('viewer', 'operator', 'designer', 'admin')),  -- the most it allows; null for the user's
    added_at {time} not null,
    expires_at {time},
    foreign key (project, user_name) references lp_users on delete cascade
);

create index lp_audit_of_project on lp_audit (project, id);
