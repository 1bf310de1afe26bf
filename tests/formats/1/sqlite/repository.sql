BEGIN TRANSACTION;
CREATE TABLE lp_agents (
    name text primary key,
    owner text not null,
    lock text not null,  -- the file that the owner holds while it lives
    host text not null,
    pid integer not null,
    max_sessions integer not null check (max_sessions >= 1),
    lease real not null,
    state text not null check (state in ('serving', 'draining', 'stopped')),
    started_at real not null,
    seen_at real not null  -- by the repository's clock
);
CREATE TABLE lp_alerts (
    id integer primary key autoincrement,
    project text not null,
    topic text not null,  -- what it is about. However many processes notice that, it is raised once.
    kind text not null check (kind in ('error', 'warning', 'late', 'missed', 'refused', 'lost')),
    plan text not null,
    context text,
    instance_id integer,
    run_number integer,
    title text not null,
    body text not null,
    raised_at real not null,
    unique (project, topic)
);
CREATE TABLE lp_assignments (
    token text primary key,
    run_id integer references lp_runs on delete cascade,  -- null for a probe
    session_id integer,  -- null for a refresh or a probe
    work text not null,  -- JSON
    holds_slot integer not null,
    agent text,  -- who may claim it
    owner text,  -- of the agent that has; only that process may write to the session
    lost text,  -- the agent that had it and was fenced; the next one settles the session and runs nothing
    cancel text check (cancel in ('normal', 'immediate')),
    reason text,  -- what its session waits for
    reply text,  -- JSON
    last_write integer not null default 0,
    check (owner is null or agent is not null)
);
CREATE TABLE lp_audit (
    id integer primary key autoincrement,
    acted_at real not null,
    actor text not null,
    action text not null,
    project text,
    plan text,
    instance_id integer,
    step text,
    version integer
);
INSERT INTO "lp_audit" VALUES(1,1.79889560746299386026e+09,'root','deploy','shop',NULL,NULL,NULL,1);
INSERT INTO "lp_audit" VALUES(2,1.79889560769724082944e+09,'root','user add ada as operator','shop',NULL,NULL,NULL,NULL);
INSERT INTO "lp_audit" VALUES(3,1.79889560771024656295e+09,'root','token add 1 for ada','shop',NULL,NULL,NULL,NULL);
INSERT INTO "lp_audit" VALUES(4,1.79889560771991062169e+09,'root','disable','shop','nightly',NULL,'spare',NULL);
INSERT INTO "lp_audit" VALUES(5,1.7988956077573356628e+09,'root','run','shop','nightly',1,NULL,NULL);
INSERT INTO "lp_audit" VALUES(6,1.79889560783666706085e+09,'root','run','shop','nightly',2,NULL,NULL);
INSERT INTO "lp_audit" VALUES(7,1.79889560794519734378e+09,'root','run','shop','broken',3,NULL,NULL);
INSERT INTO "lp_audit" VALUES(8,1.79889560797955584529e+09,'root','mark-done','shop','broken',3,'by_hand',NULL);
INSERT INTO "lp_audit" VALUES(9,1.79889560799173831937e+09,'root','restart','shop','broken',3,NULL,NULL);
INSERT INTO "lp_audit" VALUES(10,1.79889560895985388755e+09,'root','run','shop','cut',4,NULL,NULL);
CREATE TABLE lp_credentials (
    id integer primary key autoincrement,
    project text not null,
    user_name text not null,
    kind text not null check (kind in ('token', 'session', 'link')),
    digest text not null unique,  -- of a random secret, which is stored nowhere
    label text not null,
    role text check (role in ('viewer', 'operator', 'designer', 'admin')),  -- the most it allows; null for the user's
    added_at real not null,
    expires_at real,
    foreign key (project, user_name) references lp_users on delete cascade
);
INSERT INTO "lp_credentials" VALUES(1,'shop','ada','token','4bac7dc30565873bae1cc01f0ad37c4678223d254cf54baa20db3eea67e5a342','scripts',NULL,1.7988956077100906372e+09,NULL);
CREATE TABLE lp_current_versions (
    project text primary key,
    number integer not null,
    foreign key (project, number) references lp_versions
);
INSERT INTO "lp_current_versions" VALUES('shop',1);
CREATE TABLE lp_deliveries (
    alert_id integer not null references lp_alerts on delete cascade,
    target text not null,  -- where its URL is written, and never the URL
    tries integer not null,
    due_at real,  -- null once it is sent or given up
    sent_at real,
    error text,
    primary key (alert_id, target),
    check (sent_at is null or due_at is null)
);
CREATE TABLE lp_fires (
    id integer primary key autoincrement,
    project text not null,
    plan text not null,
    schedule text not null,
    context text not null,
    slot text not null,  -- the fire time, or the instance that an `after` follows
    fire_at real not null,
    load_date text not null,
    state text not null check (state in ('due', 'running', 'done', 'failed', 'missed', 'refused')),
    start_key text not null unique,  -- of the run that is due or running. Each change of state gives a new one.
    due_at real not null,
    deadline real,
    watched integer not null,  -- its deadline is neither met nor reported
    stop_after real,
    chain text not null,  -- JSON: the plans whose `after` led here
    reason text,
    instance_id integer references lp_instances on delete set null,
    resumes integer references lp_instances on delete set null,  -- an unfinished instance that goes first
    cycle integer not null,
    attempt integer not null,
    tries integer not null,  -- at starting this run's process
    began_at real,
    late_at real,
    -- However many schedulers see a fire time, it is recorded once.
    unique (project, plan, schedule, context, slot),
    check (not watched or deadline is not null),
    check (state not in ('missed', 'refused') or reason is not null)
);
CREATE TABLE lp_format (version integer not null);
INSERT INTO "lp_format" VALUES(1);
CREATE TABLE lp_instances (
    id integer primary key autoincrement,
    global_id text not null unique,
    project text not null,
    plan text not null,
    context text,
    arguments text not null,  -- JSON
    work text not null,  -- instances of a plan in a context do the same work if this is equal
    startup_values text not null,  -- JSON, without secrets
    tree text not null references lp_texts,
    admitted integer not null default false,  -- a run of it has got past the concurrency and unfinished-work rules
    load_timestamp text,
    load_date text
);
INSERT INTO "lp_instances" VALUES(1,'5f92877f-8b43-475f-abdf-d333c497b5f1','shop','nightly',NULL,'{"variables":{"region":"EU"}}','{}','{"batch":"0","region":"EU"}','6cfaa59a2f940dd69f597a65a412347a',1,'2027-01-02 13:13:27.762354','2027-01-02');
INSERT INTO "lp_instances" VALUES(2,'3021d6a9-392b-419e-a32e-f3cdf1063b97','shop','nightly',NULL,'{"variables":{"load_date":"2027-01-01"}}','{"variables":{"load_date":"2027-01-01"}}','{"batch":"1","load_date":"2027-01-01","region":"EU"}','8d48899c839b78fa5a7f3c19bd287dcc',1,'2027-01-02 13:13:27.851108','2027-01-01');
INSERT INTO "lp_instances" VALUES(3,'e8fe2bbd-fe46-4fb1-a28d-01d829cc380e','shop','broken','prod','{}','{}','{"batch":"0","region":"EU"}','3350b74b7abf25e3a9dd4947c17637a3',1,'2027-01-02 13:13:27.955219','2027-01-02');
INSERT INTO "lp_instances" VALUES(4,'6c7f0d17-c219-4b3f-afb3-7a3ac67fa4a6','shop','cut',NULL,'{"kind":"scenario"}','{"kind":"scenario"}','{"batch":"2","region":"EU"}','b59daf0f3b325f14ddedbbf1fd685203',1,'2027-01-02 13:13:28.964914','2027-01-02');
CREATE TABLE lp_latest_runs (
    project text not null,
    plan text not null,
    context text not null,  -- '' for none
    run_id integer not null references lp_runs on delete cascade,
    primary key (project, plan, context)
) without rowid;
INSERT INTO "lp_latest_runs" VALUES('shop','broken','prod',4);
INSERT INTO "lp_latest_runs" VALUES('shop','cut','',5);
INSERT INTO "lp_latest_runs" VALUES('shop','nightly','',2);
CREATE TABLE lp_locks (
    run_id integer not null references lp_runs on delete cascade,
    name text not null,
    primary key (run_id, name)
) without rowid;
INSERT INTO "lp_locks" VALUES(5,'are runs of cut in shop');
INSERT INTO "lp_locks" VALUES(5,'run scenarios/cut.sql of shop');
CREATE TABLE lp_marks (
    instance_id integer not null references lp_instances on delete cascade,
    step text not null,
    marked_by text not null,
    marked_at real not null,
    primary key (instance_id, step)
);
INSERT INTO "lp_marks" VALUES(3,'by_hand','root',1.79889560797951626779e+09);
CREATE TABLE lp_outlined (
    instance_id integer primary key references lp_instances on delete cascade,
    project text not null,
    outline integer not null,
    root integer,  -- the number of root_step; null for a scenario that was started by itself
    title text not null,
    context text not null,
    session_name text
);
INSERT INTO "lp_outlined" VALUES(1,'shop',1009677403777940367,1,'nightly','GLOBAL',NULL);
INSERT INTO "lp_outlined" VALUES(2,'shop',1009677403777940367,1,'nightly','GLOBAL',NULL);
INSERT INTO "lp_outlined" VALUES(3,'shop',553629569154355890,11,'broken','prod',NULL);
INSERT INTO "lp_outlined" VALUES(4,'shop',593827953891656530,NULL,'cut','GLOBAL',NULL);
CREATE TABLE lp_outlines (
    outline integer not null,
    number integer not null,
    prefix text not null,  -- of `step`, as PostgreSQL limits the length of an index's entry
    step text not null,
    parent integer,
    ordinal integer not null,  -- among its siblings
    title text not null,
    kind text not null,
    enabled integer not null,
    scenario text,
    scenario_version text,
    restart text,
    ignore_error integer not null,
    priority integer not null,
    timeout integer not null,
    max_errors integer not null,
    keywords text,
    variable text,
    operator text,
    operands text,
    primary key (outline, prefix, number),
    unique (outline, number)
) without rowid;
INSERT INTO "lp_outlines" VALUES(553629569154355890,12,'by_hand','by_hand',11,0,'by_hand','shell',1,NULL,NULL,NULL,0,0,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "lp_outlines" VALUES(553629569154355890,13,'parts','parts',11,1,'parts','run',1,'parts',NULL,'failed_task',0,0,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "lp_outlines" VALUES(553629569154355890,11,'root_step','root_step',NULL,0,'root_step','serial',1,NULL,NULL,NULL,0,0,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "lp_outlines" VALUES(593827953891656530,15,'cut','cut',14,0,'cut','run',1,'cut',NULL,NULL,0,0,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "lp_outlines" VALUES(593827953891656530,14,'root_step','root_step',NULL,0,'root_step','serial',1,NULL,NULL,NULL,0,0,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "lp_outlines" VALUES(1009677403777940367,9,'
page','
page',NULL,0,'page','exception',1,NULL,NULL,NULL,0,0,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "lp_outlines" VALUES(1009677403777940367,10,'call','call',9,0,'call','shell',1,NULL,NULL,NULL,0,0,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "lp_outlines" VALUES(1009677403777940367,5,'case','case',1,1,'case','case',1,NULL,NULL,NULL,0,0,0,0,NULL,'region',NULL,NULL);
INSERT INTO "lp_outlines" VALUES(1009677403777940367,1,'root_step','root_step',NULL,0,'root_step','serial',1,NULL,NULL,NULL,0,0,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "lp_outlines" VALUES(1009677403777940367,7,'say','say',6,0,'say','shell',1,NULL,NULL,NULL,0,0,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "lp_outlines" VALUES(1009677403777940367,8,'spare','spare',1,2,'spare','sql',1,NULL,NULL,NULL,0,0,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "lp_outlines" VALUES(1009677403777940367,2,'vault','vault',1,0,'vault','graph',1,NULL,NULL,NULL,0,0,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "lp_outlines" VALUES(1009677403777940367,3,'vault/hub','vault/hub',2,0,'vault/hub','run',1,'vault/hub',NULL,NULL,0,0,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "lp_outlines" VALUES(1009677403777940367,4,'vault/sat','vault/sat',2,1,'vault/sat','run',1,'vault/sat',NULL,NULL,0,0,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "lp_outlines" VALUES(1009677403777940367,6,'when','when',5,0,'when','when',1,NULL,NULL,NULL,0,0,0,0,NULL,NULL,'equals','EU');
CREATE TABLE lp_output (
    id integer primary key autoincrement,
    session_id integer not null references lp_sessions on delete cascade,
    text text not null
);
INSERT INTO "lp_output" VALUES(1,3,'batch 1
');
INSERT INTO "lp_output" VALUES(2,6,'batch 2
');
CREATE TABLE lp_runs (
    id integer primary key autoincrement,
    instance_id integer not null references lp_instances on delete cascade,
    number integer not null check (number >= 1),
    status text not null check (status in ('waiting', 'running', 'done', 'warning', 'error')),
    owner text not null,  -- a random token; only the process that holds it may write to the run
    lock text not null,  -- the file that the owner holds while it lives
    lease real not null,  -- how long it may go without a write before other machines take it for dead
    agent text not null,
    pid integer not null,
    started_by text not null,
    slots integer not null,
    log_level integer not null,
    claims text not null references lp_texts,  -- JSON: what its steps need besides a slot, for forecasts
    started_at real not null,
    ended_at real,
    reason text,
    return_code text,
    error text,
    stop text check (stop in ('normal', 'immediate')),
    stopped_by text,
    disowned integer not null default false,  -- recovery has begun, and the owner may write no more
    last_write integer not null default 0,  -- its number, so that one whose answer was lost is not made twice
    seen_at real not null,  -- by the repository's clock
    version integer,  -- of the project, whose code it ran; null for a checkout's
    start_key text unique,  -- however often a start with this key is asked for, it makes one run
    unique (instance_id, number),
    check ((ended_at is null) = (status in ('waiting', 'running')))
);
INSERT INTO "lp_runs" VALUES(1,1,1,'done','103f5280edd952ff7099d2380ffed5b8','/srv/shop/.loadplan/repository.db-owners/103f5280edd952ff7099d2380ffed5b8',60.0,'etl1',7239,'root',8,5,'bd7ed9ead7b80c8bbdf5bcc56950c7a2',1.79889560775708842277e+09,1.79889560780644059182e+09,NULL,'0',NULL,NULL,NULL,0,8,0.0,NULL,NULL);
INSERT INTO "lp_runs" VALUES(2,2,1,'done','282462936f63d8afeae281ea09eaf95d','/srv/shop/.loadplan/repository.db-owners/282462936f63d8afeae281ea09eaf95d',60.0,'etl1',7239,'root',8,5,'bd7ed9ead7b80c8bbdf5bcc56950c7a2',1.79889560783637595178e+09,1.7988956079060864448e+09,NULL,'0',NULL,NULL,NULL,0,9,0.0,NULL,'shop backfill 8aba7f29fedb4f99a8b0c1445df2c54c');
INSERT INTO "lp_runs" VALUES(3,3,1,'error','a6a0d9f26ae8b5165873e87050eba55f','/srv/shop/.loadplan/repository.db-owners/a6a0d9f26ae8b5165873e87050eba55f',60.0,'etl1',7239,'root',8,5,'fda6f373571cd1eb7e3fd626d03ce1a0',1.7988956079450204372e+09,1.79889560796836423875e+09,NULL,'FAILED','by_hand: plans/broken.yaml:2: the script exited with code 1',NULL,NULL,0,4,0.0,NULL,NULL);
INSERT INTO "lp_runs" VALUES(4,3,2,'error','0ad59ba9de76ef431dc941e3fc9c8b5b','/srv/shop/.loadplan/repository.db-owners/0ad59ba9de76ef431dc941e3fc9c8b5b',60.0,'etl1',7239,'root',8,5,'345593d3830915ee816669fbb1358788',1.79889560799152827255e+09,1.79889560800289845469e+09,NULL,'FAILED','parts: scenarios/parts.yaml:3: no such table: late
(in second)',NULL,NULL,0,6,0.0,NULL,NULL);
INSERT INTO "lp_runs" VALUES(5,4,1,'running','6be64b1bf3cba72c9c4ee49cd9297329','/srv/shop/.loadplan/repository.db-owners/6be64b1bf3cba72c9c4ee49cd9297329',60.0,'etl1',7477,'root',8,5,'b535d88027e6dbbf6f952cb51b67adf1',1.79889560895954275128e+09,NULL,NULL,NULL,NULL,NULL,NULL,0,5,0.0,NULL,NULL);
CREATE TABLE lp_schedule_switches (
    project text not null,
    plan text not null,
    schedule text not null,
    number integer not null,
    siblings text not null,  -- JSON: the plan's schedules at that time. One that is not among them was edited since.
    active integer not null,
    switched_by text not null,
    switched_at real not null,
    primary key (project, plan, schedule)
);
CREATE TABLE lp_schedules (
    project text not null,
    plan text not null,
    schedule text not null,  -- its identity
    context text not null,  -- '' for none
    armed_at real not null,
    recorded_to real not null,  -- its fire times up to here are in lp_fires
    primary key (project, plan, schedule, context)
);
CREATE TABLE lp_sessions (
    id integer primary key autoincrement,
    run_id integer not null references lp_runs on delete cascade,
    position integer not null,
    attempt integer not null,
    place text not null,
    code text not null references lp_texts,
    connection text,
    keywords text,
    started_at real not null,
    checkpoint text,  -- JSON, until its outcome is settled
    ended_at real,
    return_code text,
    error text,
    row_count integer,
    inserts integer,
    updates integer,
    deletes integer,
    errors integer,
    logged integer not null default true,  -- false: the plan wants no log of it, and only its result is kept
    agent text,  -- the physical one that took it; null if the run's own process did
    check ((ended_at is null) = (return_code is null))
);
INSERT INTO "lp_sessions" VALUES(1,1,2,1,'scenarios/vault/hub.sql:1','1b5d1e07ddf704740d995023ec37fc1a','db',NULL,1.79889560776634812354e+09,NULL,1.798895607794375658e+09,'0',NULL,1,1,0,0,0,1,NULL);
INSERT INTO "lp_sessions" VALUES(2,1,3,1,'scenarios/vault/sat.sql:1','7cabdac425912a371055fd9899a35abe','db',NULL,1.798895607794375658e+09,NULL,1.79889560780207037929e+09,'0',NULL,1,1,0,0,0,1,NULL);
INSERT INTO "lp_sessions" VALUES(3,1,6,1,'plans/nightly.yaml:6','fbfeed73c992dfe51bf126de5587715c',NULL,NULL,1.79889560780207037929e+09,NULL,1.79889560780644059182e+09,'0',NULL,NULL,NULL,NULL,NULL,NULL,1,NULL);
INSERT INTO "lp_sessions" VALUES(4,2,2,1,'scenarios/vault/hub.sql:1','1b5d1e07ddf704740d995023ec37fc1a','db',NULL,1.79889560785420727726e+09,NULL,1.79889560787471175194e+09,'0',NULL,1,1,0,0,0,1,NULL);
INSERT INTO "lp_sessions" VALUES(5,2,3,1,'scenarios/vault/sat.sql:1','7cabdac425912a371055fd9899a35abe','db',NULL,1.79889560787471175194e+09,NULL,1.79889560789449572562e+09,'0',NULL,2,2,0,0,0,1,NULL);
INSERT INTO "lp_sessions" VALUES(6,2,6,1,'plans/nightly.yaml:6','fbfeed73c992dfe51bf126de5587715c',NULL,NULL,1.79889560789449572562e+09,NULL,1.7988956079060864448e+09,'0',NULL,NULL,NULL,NULL,NULL,NULL,1,NULL);
INSERT INTO "lp_sessions" VALUES(7,3,1,1,'plans/broken.yaml:2','fcbcf165908dd18a9e49f7ff27810176',NULL,NULL,1.79889560795532417293e+09,NULL,1.79889560796836423875e+09,'1','plans/broken.yaml:2: the script exited with code 1',NULL,NULL,NULL,NULL,NULL,1,NULL);
INSERT INTO "lp_sessions" VALUES(8,4,2,1,'scenarios/parts.yaml:1','8fa14ba3461c39d6c4839af9367272a5',NULL,NULL,1.79889560799636173248e+09,NULL,1.79889560800289845469e+09,'FAILED','scenarios/parts.yaml:3: no such table: late
(in second)',1,1,0,0,0,1,NULL);
INSERT INTO "lp_sessions" VALUES(9,5,1,1,'scenarios/cut.sql:1','4073074a09d58ddf0124e53d75472a7f','db',NULL,1.79889560896525025363e+09,'{"token":"6be64b1bf3cba72c9c4ee49cd9297329-1","connection":"db","context":null,"dialect":"sqlite","database":"/srv/shop/target.db","transaction":0,"machine":"etl1"}',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,1,NULL);
CREATE TABLE lp_settings (
    name text primary key,
    value text not null
);
CREATE TABLE lp_step_numbers (
    id integer primary key autoincrement,
    project text not null,
    plan text not null,
    step text not null
);
INSERT INTO "lp_step_numbers" VALUES(1,'shop','nightly','root_step');
INSERT INTO "lp_step_numbers" VALUES(2,'shop','nightly','vault');
INSERT INTO "lp_step_numbers" VALUES(3,'shop','nightly','vault/hub');
INSERT INTO "lp_step_numbers" VALUES(4,'shop','nightly','vault/sat');
INSERT INTO "lp_step_numbers" VALUES(5,'shop','nightly','case');
INSERT INTO "lp_step_numbers" VALUES(6,'shop','nightly','when');
INSERT INTO "lp_step_numbers" VALUES(7,'shop','nightly','say');
INSERT INTO "lp_step_numbers" VALUES(8,'shop','nightly','spare');
INSERT INTO "lp_step_numbers" VALUES(9,'shop','nightly','
page');
INSERT INTO "lp_step_numbers" VALUES(10,'shop','nightly','call');
INSERT INTO "lp_step_numbers" VALUES(11,'shop','broken','root_step');
INSERT INTO "lp_step_numbers" VALUES(12,'shop','broken','by_hand');
INSERT INTO "lp_step_numbers" VALUES(13,'shop','broken','parts');
INSERT INTO "lp_step_numbers" VALUES(14,'shop','cut','root_step');
INSERT INTO "lp_step_numbers" VALUES(15,'shop','cut','cut');
CREATE TABLE lp_steps (
    run_id integer not null references lp_runs on delete cascade,
    position integer not null,
    name text not null,
    kind text not null,
    parent text,
    in_handler integer not null,
    -- Spelled with OR, which SQLite checks several times faster than a long IN list.
    status text not null check (
        status = 'waiting' or status = 'queued' or status = 'running' or status = 'done' or status = 'warning'
        or status = 'error' or status = 'done_previously' or status = 'skipped' or status = 'blocked'
        or status = 'not_run'
    ),
    reason text,
    return_code text,
    error text,
    attempt integer not null,
    session_id integer,  -- its latest session, which may belong to an earlier run
    queued_at real,
    started_at real,
    ended_at real,
    memory text,  -- JSON: the values, branch and progress that a restart needs
    row_count integer,
    inserts integer,
    updates integer,
    deletes integer,
    errors integer,
    written integer not null,  -- the run's last_write when this row last changed
    primary key (run_id, position)
) without rowid;
INSERT INTO "lp_steps" VALUES(1,0,'root_step','serial',NULL,0,'done',NULL,'0',NULL,1,NULL,1.79889560776015210155e+09,1.79889560776015210155e+09,1.79889560780644059182e+09,'[{"batch":"1","load_date":"2027-01-02","load_timestamp":"2027-01-02 13:13:27.762354"},null,null,null]',NULL,NULL,NULL,NULL,NULL,8);
INSERT INTO "lp_steps" VALUES(1,1,'vault','graph','root_step',0,'done',NULL,'0',NULL,1,NULL,NULL,1.79889560776634812354e+09,1.79889560780207037929e+09,NULL,NULL,NULL,NULL,NULL,NULL,7);
INSERT INTO "lp_steps" VALUES(1,2,'vault/hub','run','vault',0,'done',NULL,'0',NULL,1,1,1.79889560776634812354e+09,1.79889560776634812354e+09,1.798895607794375658e+09,NULL,1,1,0,0,0,6);
INSERT INTO "lp_steps" VALUES(1,3,'vault/sat','run','vault',0,'done',NULL,'0',NULL,1,2,1.798895607794375658e+09,1.798895607794375658e+09,1.79889560780207037929e+09,NULL,1,1,0,0,0,7);
INSERT INTO "lp_steps" VALUES(1,4,'case','case','root_step',0,'done','region is EU: takes when','0',NULL,1,NULL,NULL,1.79889560780207037929e+09,1.79889560780644059182e+09,'[null,"when",null,null]',NULL,NULL,NULL,NULL,NULL,8);
INSERT INTO "lp_steps" VALUES(1,5,'when','when','case',0,'done',NULL,'0',NULL,1,NULL,NULL,1.79889560780207037929e+09,1.79889560780644059182e+09,NULL,NULL,NULL,NULL,NULL,NULL,8);
INSERT INTO "lp_steps" VALUES(1,6,'say','shell','when',0,'done',NULL,'0',NULL,1,3,1.79889560780207037929e+09,1.79889560780207037929e+09,1.79889560780644059182e+09,NULL,NULL,NULL,NULL,NULL,NULL,8);
INSERT INTO "lp_steps" VALUES(1,7,'spare','sql','root_step',0,'skipped','switched off by an operator',NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,8);
INSERT INTO "lp_steps" VALUES(2,0,'root_step','serial',NULL,0,'done',NULL,'0',NULL,1,NULL,1.79889560784996438026e+09,1.79889560784996438026e+09,1.7988956079060864448e+09,'[{"batch":"2","load_timestamp":"2027-01-02 13:13:27.851108"},null,null,null]',NULL,NULL,NULL,NULL,NULL,9);
INSERT INTO "lp_steps" VALUES(2,1,'vault','graph','root_step',0,'done',NULL,'0',NULL,1,NULL,NULL,1.79889560785420727726e+09,1.79889560789449572562e+09,NULL,NULL,NULL,NULL,NULL,NULL,8);
INSERT INTO "lp_steps" VALUES(2,2,'vault/hub','run','vault',0,'done',NULL,'0',NULL,1,4,1.79889560785420727726e+09,1.79889560785420727726e+09,1.79889560787471175194e+09,NULL,1,1,0,0,0,7);
INSERT INTO "lp_steps" VALUES(2,3,'vault/sat','run','vault',0,'done',NULL,'0',NULL,1,5,1.79889560787471175194e+09,1.79889560787471175194e+09,1.79889560789449572562e+09,NULL,2,2,0,0,0,8);
INSERT INTO "lp_steps" VALUES(2,4,'case','case','root_step',0,'done','region is EU: takes when','0',NULL,1,NULL,NULL,1.79889560789449572562e+09,1.7988956079060864448e+09,'[null,"when",null,null]',NULL,NULL,NULL,NULL,NULL,9);
INSERT INTO "lp_steps" VALUES(2,5,'when','when','case',0,'done',NULL,'0',NULL,1,NULL,NULL,1.79889560789449572562e+09,1.7988956079060864448e+09,NULL,NULL,NULL,NULL,NULL,NULL,9);
INSERT INTO "lp_steps" VALUES(2,6,'say','shell','when',0,'done',NULL,'0',NULL,1,6,1.79889560789449572562e+09,1.79889560789449572562e+09,1.7988956079060864448e+09,NULL,NULL,NULL,NULL,NULL,NULL,9);
INSERT INTO "lp_steps" VALUES(2,7,'spare','sql','root_step',0,'skipped','switched off by an operator',NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,9);
INSERT INTO "lp_steps" VALUES(3,0,'root_step','serial',NULL,0,'error',NULL,'FAILED','by_hand: plans/broken.yaml:2: the script exited with code 1',1,NULL,1.79889560795107483867e+09,1.79889560795107483867e+09,1.79889560796836423875e+09,'[{"load_date":"2027-01-02","load_timestamp":"2027-01-02 13:13:27.955219"},null,null,null]',NULL,NULL,NULL,NULL,NULL,4);
INSERT INTO "lp_steps" VALUES(3,1,'by_hand','shell','root_step',0,'error',NULL,'1','plans/broken.yaml:2: the script exited with code 1',1,7,1.79889560795532417293e+09,1.79889560795532417293e+09,1.79889560796836423875e+09,NULL,NULL,NULL,NULL,NULL,NULL,4);
INSERT INTO "lp_steps" VALUES(3,2,'parts','run','root_step',0,'not_run','by_hand failed',NULL,NULL,0,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,4);
INSERT INTO "lp_steps" VALUES(4,0,'root_step','serial',NULL,0,'error',NULL,'FAILED','parts: scenarios/parts.yaml:3: no such table: late
(in second)',1,NULL,NULL,1.79889560799636173248e+09,1.79889560800289845469e+09,'[{"load_date":"2027-01-02","load_timestamp":"2027-01-02 13:13:27.955219"},null,null,null]',NULL,NULL,NULL,NULL,NULL,6);
INSERT INTO "lp_steps" VALUES(4,1,'by_hand','shell','root_step',0,'done_previously','marked done by root','1','plans/broken.yaml:2: the script exited with code 1',1,7,1.79889560795532417293e+09,1.79889560795532417293e+09,1.79889560796836423875e+09,'[null,null,null,"marked done"]',NULL,NULL,NULL,NULL,NULL,1);
INSERT INTO "lp_steps" VALUES(4,2,'parts','run','root_step',0,'error',NULL,'FAILED','scenarios/parts.yaml:3: no such table: late
(in second)',1,8,1.79889560799636173248e+09,1.79889560799636173248e+09,1.79889560800289845469e+09,'[null,null,{"statements":1,"fingerprint":"","changed_rows":true,"counts":{"rows":1,"inserts":1,"updates":0,"deletes":0,"errors":0},"at":"second","passed":["first"],"has_worked":true},null]',1,1,0,0,0,6);
INSERT INTO "lp_steps" VALUES(5,0,'root_step','serial',NULL,0,'running',NULL,NULL,NULL,1,NULL,1.79889560896376395223e+09,1.79889560896376395223e+09,NULL,'[{"load_date":"2027-01-02","load_timestamp":"2027-01-02 13:13:28.964914"},null,null,null]',NULL,NULL,NULL,NULL,NULL,4);
INSERT INTO "lp_steps" VALUES(5,1,'cut','run','root_step',0,'running',NULL,NULL,NULL,1,9,1.79889560896525025363e+09,1.79889560896525025363e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,4);
CREATE TABLE lp_switches (
    project text not null,
    plan text not null,
    step text not null,
    enabled integer not null,
    switched_by text not null,
    primary key (project, plan, step)
);
INSERT INTO "lp_switches" VALUES('shop','nightly','spare',0,'root');
CREATE TABLE lp_tasks (
    session_id integer not null references lp_sessions on delete cascade,
    number integer not null,
    place text not null,
    name text,  -- of the procedure's task or the package's step
    code text not null,
    started_at real not null,
    ended_at real,
    status text not null check (status = 'done' or status = 'running' or status = 'error' or status = 'rolled_back'),
    error text,
    row_count integer,
    inserts integer,
    updates integer,
    deletes integer,
    errors integer,
    primary key (session_id, number)
);
INSERT INTO "lp_tasks" VALUES(1,1,'scenarios/vault/hub.sql:1',NULL,'create table if not exists hub (n int)',1.79889560778497409818e+09,1.79889560778532195091e+09,'done',NULL,0,0,0,0,0);
INSERT INTO "lp_tasks" VALUES(1,2,'scenarios/vault/hub.sql:2',NULL,'insert into hub values (1)',1.79889560778535366057e+09,1.79889560778539180758e+09,'done',NULL,1,1,0,0,0);
INSERT INTO "lp_tasks" VALUES(2,1,'scenarios/vault/sat.sql:1',NULL,'drop table if exists sat',1.79889560779633831981e+09,1.79889560779636478423e+09,'done',NULL,0,0,0,0,0);
INSERT INTO "lp_tasks" VALUES(2,2,'scenarios/vault/sat.sql:2',NULL,'create table sat as select n from hub',1.79889560779637217523e+09,1.79889560779674386979e+09,'done',NULL,1,1,0,0,0);
INSERT INTO "lp_tasks" VALUES(4,1,'scenarios/vault/hub.sql:1',NULL,'create table if not exists hub (n int)',1.7988956078668236733e+09,1.79889560786686921118e+09,'done',NULL,0,0,0,0,0);
INSERT INTO "lp_tasks" VALUES(4,2,'scenarios/vault/hub.sql:2',NULL,'insert into hub values (2)',1.79889560786689972878e+09,1.79889560786718964574e+09,'done',NULL,1,1,0,0,0);
INSERT INTO "lp_tasks" VALUES(5,1,'scenarios/vault/sat.sql:1',NULL,'drop table if exists sat',1.79889560787831759456e+09,1.79889560787862968441e+09,'done',NULL,0,0,0,0,0);
INSERT INTO "lp_tasks" VALUES(5,2,'scenarios/vault/sat.sql:2',NULL,'create table sat as select n from hub',1.79889560787863731381e+09,1.79889560787875485417e+09,'done',NULL,2,2,0,0,0);
INSERT INTO "lp_tasks" VALUES(8,1,'scenarios/parts.yaml:2','first','insert into sales values (''first'')',1.79889560800051045421e+09,1.79889560800079417223e+09,'done',NULL,1,1,0,0,0);
INSERT INTO "lp_tasks" VALUES(8,2,'scenarios/parts.yaml:3','second','insert into sales select * from late',1.79889560800255584715e+09,1.7988956080027501583e+09,'error','no such table: late',NULL,NULL,NULL,NULL,NULL);
CREATE TABLE lp_texts (
    digest text primary key,
    body text not null
);
INSERT INTO "lp_texts" VALUES('6cfaa59a2f940dd69f597a65a412347a','{"plan":"nightly","root":{"name":"root_step","kind":"serial","place":["plans/nightly.yaml",1],"children":[{"name":"vault","kind":"graph","place":["plans/nightly.yaml",4],"children":[{"name":"vault/hub","kind":"run","place":["scenarios/vault/hub.sql",1],"scenario":"vault/hub","layer":"vault"},{"name":"vault/sat","kind":"run","place":["scenarios/vault/sat.sql",1],"needs":[{"step":"vault/hub","why":"which writes hub"}],"scenario":"vault/sat","layer":"vault"}]},{"name":"case","kind":"case","place":["plans/nightly.yaml",5],"children":[{"name":"when","kind":"when","place":["plans/nightly.yaml",6],"children":[{"name":"say","kind":"shell","place":["plans/nightly.yaml",6],"code":"echo \"batch $batch\""}],"condition":{"operator":"equals","operands":["EU"]}}],"variable":"region"},{"name":"spare","kind":"sql","place":["plans/nightly.yaml",7],"code":"select 1"}],"exception":"page","refresh":["batch"]},"scopes":{"":{"context":null,"variables":{"load_timestamp":{"type":"timestamp"},"load_date":{"type":"date"},"instance_id":{"type":"number"},"run_number":{"type":"number"},"session_id":{"type":"number","nullable":true},"plan_name":{},"step_name":{},"context":{"nullable":true},"error_step":{"nullable":true},"error_message":{"nullable":true},"batch":{"type":"number","default":"0","refresh":"select ${batch} + 1","place":["loadplan.yaml",5],"keep":"history","home":"loadplan.yaml"},"region":{"default":"EU","place":["loadplan.yaml",6]}}}},"handlers":{"page":{"name":"page","kind":"exception","place":["plans/nightly.yaml",8],"children":[{"name":"call","kind":"shell","place":["plans/nightly.yaml",8],"code":"echo \"$error_step\""}]}}}');
INSERT INTO "lp_texts" VALUES('bd7ed9ead7b80c8bbdf5bcc56950c7a2','[[[{"resource":"its turn to write /srv/shop/target.db","limit":1,"amount":1}],["vault/hub","vault/sat"]],[[],["say"]]]');
INSERT INTO "lp_texts" VALUES('1b5d1e07ddf704740d995023ec37fc1a','create table if not exists hub (n int);
insert into hub values (${batch})');
INSERT INTO "lp_texts" VALUES('7cabdac425912a371055fd9899a35abe','drop table if exists sat;
create table sat as select n from hub');
INSERT INTO "lp_texts" VALUES('fbfeed73c992dfe51bf126de5587715c','echo "batch $batch"');
INSERT INTO "lp_texts" VALUES('8d48899c839b78fa5a7f3c19bd287dcc','{"plan":"nightly","root":{"name":"root_step","kind":"serial","place":["plans/nightly.yaml",1],"children":[{"name":"vault","kind":"graph","place":["plans/nightly.yaml",4],"children":[{"name":"vault/hub","kind":"run","place":["scenarios/vault/hub.sql",1],"scenario":"vault/hub","layer":"vault"},{"name":"vault/sat","kind":"run","place":["scenarios/vault/sat.sql",1],"needs":[{"step":"vault/hub","why":"which writes hub"}],"scenario":"vault/sat","layer":"vault"}]},{"name":"case","kind":"case","place":["plans/nightly.yaml",5],"children":[{"name":"when","kind":"when","place":["plans/nightly.yaml",6],"children":[{"name":"say","kind":"shell","place":["plans/nightly.yaml",6],"code":"echo \"batch $batch\""}],"condition":{"operator":"equals","operands":["EU"]}}],"variable":"region"},{"name":"spare","kind":"sql","place":["plans/nightly.yaml",7],"code":"select 1"}],"exception":"page","refresh":["batch"]},"scopes":{"":{"context":null,"variables":{"load_timestamp":{"type":"timestamp"},"load_date":{"type":"date"},"instance_id":{"type":"number"},"run_number":{"type":"number"},"session_id":{"type":"number","nullable":true},"plan_name":{},"step_name":{},"context":{"nullable":true},"error_step":{"nullable":true},"error_message":{"nullable":true},"batch":{"type":"number","default":"1","refresh":"select ${batch} + 1","place":["loadplan.yaml",5],"keep":"history","home":"loadplan.yaml"},"region":{"default":"EU","place":["loadplan.yaml",6]}}}},"handlers":{"page":{"name":"page","kind":"exception","place":["plans/nightly.yaml",8],"children":[{"name":"call","kind":"shell","place":["plans/nightly.yaml",8],"code":"echo \"$error_step\""}]}}}');
INSERT INTO "lp_texts" VALUES('3350b74b7abf25e3a9dd4947c17637a3','{"plan":"broken","root":{"name":"root_step","kind":"serial","place":["plans/broken.yaml",1],"children":[{"name":"by_hand","kind":"shell","place":["plans/broken.yaml",2],"code":"false"},{"name":"parts","kind":"run","place":["plans/broken.yaml",3],"restart":"failed_task","scenario":"parts"}]},"scopes":{"":{"context":"prod","variables":{"load_timestamp":{"type":"timestamp"},"load_date":{"type":"date"},"instance_id":{"type":"number"},"run_number":{"type":"number"},"session_id":{"type":"number","nullable":true},"plan_name":{},"step_name":{},"context":{"nullable":true},"error_step":{"nullable":true},"error_message":{"nullable":true},"batch":{"type":"number","default":"0","refresh":"select ${batch} + 1","place":["loadplan.yaml",5],"keep":"history","home":"loadplan.yaml"},"region":{"default":"EU","place":["loadplan.yaml",6]}}}}}');
INSERT INTO "lp_texts" VALUES('fda6f373571cd1eb7e3fd626d03ce1a0','[[[],["by_hand"]],[[{"resource":"its turn to write /srv/shop/target.db","limit":1,"amount":1}],["parts"]]]');
INSERT INTO "lp_texts" VALUES('fcbcf165908dd18a9e49f7ff27810176','false');
INSERT INTO "lp_texts" VALUES('345593d3830915ee816669fbb1358788','[[[{"resource":"its turn to write /srv/shop/target.db","limit":1,"amount":1}],["parts"]]]');
INSERT INTO "lp_texts" VALUES('8fa14ba3461c39d6c4839af9367272a5','procedure:
  - {name: first, sql: "insert into sales values (''first'')"}
  - {name: second, sql: "insert into sales select * from late"}
');
INSERT INTO "lp_texts" VALUES('58995eb69a334b63fca01646ed91270b','{"plan":"cut","root":{"name":"root_step","kind":"serial","place":["scenarios/cut.sql",1],"children":[{"name":"cut","kind":"run","place":["scenarios/cut.sql",1],"scenario":"cut"}]},"scopes":{"":{"context":null,"variables":{"load_timestamp":{"type":"timestamp"},"load_date":{"type":"date"},"instance_id":{"type":"number"},"run_number":{"type":"number"},"session_id":{"type":"number","nullable":true},"plan_name":{},"step_name":{},"context":{"nullable":true},"error_step":{"nullable":true},"error_message":{"nullable":true},"batch":{"type":"number","default":"0","refresh":"select ${batch} + 1","place":["loadplan.yaml",5],"keep":"history","home":"loadplan.yaml"},"region":{"default":"EU","place":["loadplan.yaml",6]}}}}}');
INSERT INTO "lp_texts" VALUES('b535d88027e6dbbf6f952cb51b67adf1','[[[{"resource":"its turn to write /srv/shop/target.db","limit":1,"amount":1}],["cut"]]]');
INSERT INTO "lp_texts" VALUES('b59daf0f3b325f14ddedbbf1fd685203','{"plan":"cut","root":{"name":"root_step","kind":"serial","place":["scenarios/cut.sql",1],"children":[{"name":"cut","kind":"run","place":["scenarios/cut.sql",1],"scenario":"cut"}]},"scopes":{"":{"context":null,"variables":{"load_timestamp":{"type":"timestamp"},"load_date":{"type":"date"},"instance_id":{"type":"number"},"run_number":{"type":"number"},"session_id":{"type":"number","nullable":true},"plan_name":{},"step_name":{},"context":{"nullable":true},"error_step":{"nullable":true},"error_message":{"nullable":true},"batch":{"type":"number","default":"2","refresh":"select ${batch} + 1","place":["loadplan.yaml",5],"keep":"history","home":"loadplan.yaml"},"region":{"default":"EU","place":["loadplan.yaml",6]}}}}}');
INSERT INTO "lp_texts" VALUES('4073074a09d58ddf0124e53d75472a7f','insert into sales values (''cut'')');
CREATE TABLE lp_users (
    project text not null,
    name text not null,
    role text not null check (role in ('viewer', 'operator', 'designer', 'admin')),
    password text,  -- an argon2 hash; null if only tokens and links sign the user in
    added_at real not null,
    primary key (project, name)
);
INSERT INTO "lp_users" VALUES('shop','ada','operator','$argon2id$v=19$m=65536,t=3,p=4$vOnrgt9VMSBspidhwkTEYw$iBOusUwPKdrUBIBIyOqRz/xfegZm+QqJ1kBh6+4MzOs',1.79889560769473981849e+09);
CREATE TABLE lp_values (
    id integer primary key autoincrement,
    project text not null,
    context text not null,  -- '' for none
    home text not null,  -- the file that declares it
    name text not null,
    value text,
    stored_at real not null,
    instance_id integer not null,
    step text not null
);
INSERT INTO "lp_values" VALUES(1,'shop','','loadplan.yaml','batch','1',1.79889560780644059182e+09,1,'root_step');
INSERT INTO "lp_values" VALUES(2,'shop','','loadplan.yaml','batch','2',1.7988956079060864448e+09,2,'root_step');
CREATE TABLE lp_versions (
    project text not null,
    number integer not null check (number >= 1),
    digest text not null,
    pins text not null,  -- JSON
    stored_by text not null,
    stored_at real not null,
    bundle blob not null,
    primary key (project, number),
    unique (project, digest)
);
INSERT INTO "lp_versions" VALUES('shop',1,'382700b055d2f52623f4eeff30f4dea68ecf0b10bf9cbdc9b769bd67fee0da1c','{}','root',1.7988956074628551006e+09,X'504B0304140000000800000021002B868D70C6010000410400000E0000002E6D616E69666573742E6A736F6E9D93416E1B310C45F73985E1759150222552BD0D45918DDB69EC7A9CA24190BB5776802E0AC44DB31084FF8722DE7C51CF379BCD36F6C7EF7ADA7EDEA44F677938EEBFBA9DF576BDDF1FB6AFE6EE619DCEF3CB45C56EF18B9C62CA65AFE3B0E8C3ED937E5FFED89BF379CDA59E3B6940780C88DCCB28D0ADD6503656CA4347091600016D5A18C93AB724327A37E612B3C22E14979EFECBEDF1A47DF1D9377459FDF2E5E5B5607BE658EFFA71FFCDAFF1204507AA0DD268449C0971784DD39131103A0773C4B4A98555F2E432046B821E94D5E53F791E765FEE4FCBD315A0222D59582B49887A29D514B40B249B1B0C968AD6516AA5085048D46A0C192D4B72C0F07703ADE60F7ADCEDD7BB5975BBFE78838780119814DA2833928094C90B0E2E332DE520EF9D3187E45A5BA280D115D02B13499D3FF0019E831E4FEB958824345157A49A0CDBA846824DA361E53C998A8B3A808AB956CC6862D6EB8CE7126258FF00D24F7D5C4E77F78FFDEDA0D21CE879053C3362202618AD15C8E8861C96542974D439F3598A564B8EA378B4C8503509BC7F92FEA65AF5CAF5B1699FCF867269292B7282526234694DB168772149DD87B560EF09955166585502D3CC8CE8DF5437E7F5F21B504B030414000000080000002100C1EDF5E197000000BF0000000D0000006C6F6164706C616E2E79616D6C358E410AC2301045F739C550842E2C56B7B3F7081E2069A66D304DE2642A9692BB9B0AAE3E7CFE7FBCA01742C8734C6A8821D0202E868CB05B83D0E6977742D8F7BD689E482ED6B4E5180A7DE458258EB64629EAADD969E329A302305A86B9F6B2A54A0FEB62883BB034EAD50BC2B583275142985D96C85B074C2353AE972693AF1270DA7F8C0267B835A52299A66A7688FD29F747515F504B030414000000080000002100ED2B46674C0000005200000011000000706C616E732F62726F6B656E2E79616D6C25CA310A80300C05D0DD537C3AD70BE43225D2948AB194260E22BDBB82DB1B9EB974A30558F1343E85B0DDA972CB11564595100AAB4998FF195723741E6E1143CC3F110AEF2A3939DB319717504B0304140000000800000021001656A47BDB0000004F01000012000000706C616E732F6E696768746C792E79616D6C5D8F416EC2301045F739C5C86255A582B63B2F2B71045628AAA6E6135B32B1B11D0A44B97B276641D5D5C85F7FDE3C271C13B2D5B4FFE6626CD7E06A108B0B83A6C83D9A5C10B36E885E691AF8044D171E7D69A94F1C973D55DFEB17D5CDB565384B29A1178604443F1602DB4F388FECB3A6EDAEA50755C20732F34D320BEF35C1D840AADAD0AA0E357773F7D720474E9085B3D4333C4CA1B7F9692EE069717FF20D7BFFEFC00A2985F4B5882CFC261B8BC3E851AD0EECFC4D93DABCEB8F8D6AA9B813EE6110D2764C2162FD89E4DDD0129BE22E121FE56710C95F504B0304140000000800000021000EE0828B2000000020000000110000007363656E6172696F732F6375742E73716CCBCC2B4E2D2A51C8CC2BC957284ECC492D56284BCC2905521AEAC9A525EA9A00504B030414000000080000002100872C0F8A5F00000088000000140000007363656E6172696F732F70617274732E79616D6C75CB3B0E84301004D19C53B448F868F702BE8D651AC9D2602F330309E2EE2022928D2AA9F7D39A386DCAD0005F1C252E0C98B39A7F60AB04B4B918D5918B5758141AF628DB9DBE7BBE6E68CF3736A65AA6FFDA284C8E11B3D605129DB7BF00504B030414000000080000002100C27FE3A24500000049000000170000007363656E6172696F732F7661756C742F6875622E73716C4B2E4A4D2C495528494CCA4955C84C53C8CB2F5148ADC82C2E2956C8284D52D0C853C8CC2BD1B4E6CACC2B4E2D2A0171F2C112658939A5A9C50A1A2AD5498925C919B59A00504B03041400000008000000210094667670390000003F000000170000007363656E6172696F732F7661756C742F7361742E73716C4B29CA2F5028494CCA4955C84C5348ADC82C2E2956284E2CB1E64A2E4A4D2C4985CA014514128112A939A9C9250A790A6945F9B90A19A54900504B01021403140000000800000021002B868D70C6010000410400000E0000000000000000000000A481000000002E6D616E69666573742E6A736F6E504B0102140314000000080000002100C1EDF5E197000000BF0000000D0000000000000000000000A481F20100006C6F6164706C616E2E79616D6C504B0102140314000000080000002100ED2B46674C00000052000000110000000000000000000000A481B4020000706C616E732F62726F6B656E2E79616D6C504B01021403140000000800000021001656A47BDB0000004F010000120000000000000000000000A4812F030000706C616E732F6E696768746C792E79616D6C504B01021403140000000800000021000EE0828B2000000020000000110000000000000000000000A4813A0400007363656E6172696F732F6375742E73716C504B0102140314000000080000002100872C0F8A5F00000088000000140000000000000000000000A481890400007363656E6172696F732F70617274732E79616D6C504B0102140314000000080000002100C27FE3A24500000049000000170000000000000000000000A4811A0500007363656E6172696F732F7661756C742F6875622E73716C504B010214031400000008000000210094667670390000003F000000170000000000000000000000A481940500007363656E6172696F732F7661756C742F7361742E73716C504B0506000000000800080001020000020600000000');
CREATE TABLE lp_watches (
    project text primary key,
    since real not null,
    watched_to real not null,
    url text,  -- of its console
    by_version_until real not null default 0  -- some scheduler has no checkout, so all go by the current version
);
CREATE INDEX lp_instances_of_plan on lp_instances (project, plan, id);
CREATE INDEX lp_instances_of_project on lp_instances (project, id);
CREATE INDEX lp_instances_of_work on lp_instances (project, plan, substr(work, 1, 200), id);
CREATE UNIQUE INDEX lp_one_live_run on lp_runs (instance_id) where ended_at is null;
CREATE INDEX lp_failed_runs on lp_runs (id) where status = 'error';
CREATE INDEX lp_sessions_of_step on lp_sessions (run_id, position);
CREATE INDEX lp_failed_sessions on lp_sessions (run_id, id) where return_code <> '0';
CREATE INDEX lp_sessions_of_keywords on lp_sessions (keywords, run_id) where keywords is not null;
CREATE INDEX lp_sessions_of_agent on lp_sessions (agent, run_id) where agent is not null;
CREATE INDEX lp_output_of_session on lp_output (session_id, id);
CREATE INDEX lp_values_of_variable on lp_values (project, context, home, name, id);
CREATE INDEX lp_open_fires on lp_fires (project) where state in ('due', 'running');
CREATE INDEX lp_watched_fires on lp_fires (project, deadline) where watched;
CREATE INDEX lp_fires_by_time on lp_fires (project, plan, schedule, fire_at);
CREATE INDEX lp_fires_of_instance on lp_fires (instance_id);
CREATE INDEX lp_fires_resuming on lp_fires (resumes) where resumes is not null;
CREATE INDEX lp_runs_by_end on lp_runs (ended_at) where ended_at is not null;
CREATE INDEX lp_due_deliveries on lp_deliveries (due_at) where due_at is not null;
CREATE INDEX lp_audit_of_project on lp_audit (project, id);
CREATE INDEX lp_step_numbers_of_plan on lp_step_numbers (project, plan);
CREATE INDEX lp_outlined_of_title on lp_outlined (title, instance_id);
CREATE VIEW v_runs as
select i.project, i.plan, i.context, i.id as instance_id, i.global_id, r.number as run_number, r.status,
    r.return_code, r.error as error_message, r.started_by, r.agent, i.load_timestamp,
    strftime('%Y-%m-%d %H:%M:%f', r.started_at, 'unixepoch') as start_time, strftime('%Y-%m-%d %H:%M:%f', r.ended_at, 'unixepoch') as end_time, r.ended_at - r.started_at as duration_seconds,
    (
        select count(*) from lp_steps s
        where s.run_id = r.id and s.kind in ('python', 'run', 'shell', 'sql', 'wait') and not s.in_handler and s.status in ('error', 'blocked')
    ) as number_of_failed_or_disabled_loaders,
    r.version
from lp_runs r join lp_instances i on i.id = r.instance_id;
CREATE VIEW v_steps as
select i.project, i.plan, i.context, i.id as instance_id, r.number as run_number, s.position as step_number,
    s.name as step, s.kind, s.parent, s.in_handler, s.status, s.reason, s.return_code, s.error as error_message,
    s.attempt as attempts, s.session_id, strftime('%Y-%m-%d %H:%M:%f', s.started_at, 'unixepoch') as start_time, strftime('%Y-%m-%d %H:%M:%f', s.ended_at, 'unixepoch') as end_time,
    s.ended_at - s.started_at as duration_seconds, s.row_count, s.inserts, s.updates, s.deletes, s.errors
from lp_steps s join lp_runs r on r.id = s.run_id join lp_instances i on i.id = r.instance_id;
CREATE VIEW v_sessions as
select i.project, i.plan, i.context, i.id as instance_id, r.number as run_number, s.name as step,
    e.id as session_id, e.attempt,
    case when e.return_code is null then 'running' when e.return_code = '0' then 'done' else 'error' end as status,
    e.return_code, e.error as error_message, e.connection, e.keywords, coalesce(e.agent, r.agent) as agent,
    strftime('%Y-%m-%d %H:%M:%f', e.started_at, 'unixepoch') as start_time, strftime('%Y-%m-%d %H:%M:%f', e.ended_at, 'unixepoch') as end_time, e.ended_at - e.started_at as duration_seconds,
    e.row_count, e.inserts, e.updates, e.deletes, e.errors
from lp_sessions e
join lp_steps s on s.run_id = e.run_id and s.position = e.position
join lp_runs r on r.id = e.run_id
join lp_instances i on i.id = r.instance_id
where e.logged;
CREATE VIEW v_tasks as
select session_id, number as task_number, name as task, place, status, error as error_message,
    strftime('%Y-%m-%d %H:%M:%f', started_at, 'unixepoch') as start_time, strftime('%Y-%m-%d %H:%M:%f', ended_at, 'unixepoch') as end_time, ended_at - started_at as duration_seconds,
    row_count, inserts, updates, deletes, code
from lp_tasks;
CREATE VIEW v_loader_history as
select i.project, i.plan, i.context, s.name as load_object,
    case
        when s.status = 'done_previously' and s.reason like 'its failure was ignored%' and s.return_code <> '0' then 'Failure'
        when s.status in ('done', 'done_previously') or (s.status = 'warning' and s.return_code = '0') then 'Success'
        when s.status in ('error', 'warning') then 'Failure'
        when s.status in ('blocked', 'skipped') then 'Disabled'
        when s.status = 'running' then 'Running'
        else 'Not run'
    end as execution_result,
    s.inserts as number_of_rows_inserted, s.updates as number_of_rows_updated, s.deletes as number_of_rows_deleted,
    case when s.status in ('blocked', 'skipped', 'not_run') then s.reason else s.error end as error_description,
    s.status, i.load_timestamp, strftime('%Y-%m-%d %H:%M:%f', s.started_at, 'unixepoch') as start_time, strftime('%Y-%m-%d %H:%M:%f', s.ended_at, 'unixepoch') as end_time,
    s.ended_at - s.started_at as duration_seconds, i.id as instance_id, r.number as run_number, r.id as run_id,
    s.session_id
from lp_steps s join lp_runs r on r.id = s.run_id join lp_instances i on i.id = r.instance_id
where s.kind in ('python', 'run', 'shell', 'sql', 'wait') and not s.in_handler and not (s.status = 'skipped' and s.reason like 'branch not taken%');
CREATE VIEW v_lastload as
select h.* from lp_latest_runs l cross join v_loader_history h where h.run_id = l.run_id;
CREATE VIEW v_variables as
select project, nullif(context, '') as context, home as declared_in, name, value, strftime('%Y-%m-%d %H:%M:%f', stored_at, 'unixepoch') as stored_time,
    instance_id, step, id = max(id) over (partition by project, context, home, name) as is_latest
from lp_values;
CREATE VIEW v_audit as
select strftime('%Y-%m-%d %H:%M:%f', acted_at, 'unixepoch') as action_time, actor, action, project, plan, instance_id, step, version from lp_audit;
CREATE VIEW snp_lp_inst as
select o.instance_id as i_lp_inst, o.root as i_load_plan, o.title as load_plan_name, i.global_id, o.project
from lp_outlined o join lp_instances i on i.id = o.instance_id
where o.root is not null;
CREATE VIEW snp_lpi_run as
select r.instance_id as i_lp_inst, r.number as nb_run, o.title as load_plan_name, case r.status when 'done' then 'D' when 'error' then 'E' when 'warning' then 'M' when 'running' then 'R' when 'queued' then 'Q' when 'done_previously' then 'A' else 'W' end as status,
    strftime('%Y-%m-%d %H:%M:%f', r.started_at, 'unixepoch') as start_date, strftime('%Y-%m-%d %H:%M:%f', r.ended_at, 'unixepoch') as end_date,
    cast(round(r.ended_at - r.started_at) as integer) as duration, r.error as error_message,
    replace(r.return_code, 'STOPPED', 'ODI-1530') as return_code, o.context as context_code, r.agent as agent_name,
    r.started_by as user_name, o.project
from lp_runs r join lp_outlined o on o.instance_id = r.instance_id
where o.root is not null;
CREATE VIEW snp_lpi_step as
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
        when d.kind in ('python', 'run', 'shell', 'sql', 'wait') then case d.restart when 'failed_step' then 'RS' when 'failed_task' then 'RT' else 'RN' end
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
CREATE VIEW snp_lpi_step_log as
select r.instance_id as i_lp_inst, r.number as nb_run, d.number as i_lp_step, case s.status when 'done' then 'D' when 'error' then 'E' when 'warning' then 'M' when 'running' then 'R' when 'queued' then 'Q' when 'done_previously' then 'A' else 'W' end as status,
    strftime('%Y-%m-%d %H:%M:%f', s.started_at, 'unixepoch') as start_date, strftime('%Y-%m-%d %H:%M:%f', s.ended_at, 'unixepoch') as end_date, s.session_id as sess_no,
    replace(s.return_code, 'STOPPED', 'ODI-1530') as return_code, s.error as error_message, cast(null as integer) as i_txt_mess,
    coalesce((select keywords from lp_sessions where id = s.session_id), d.keywords) as sess_keywords,
    case when s.status <> 'done_previously' then s.row_count end as nb_row,
    case when s.status <> 'done_previously' then s.inserts end as nb_ins,
    case when s.status <> 'done_previously' then s.updates end as nb_upd,
    case when s.status <> 'done_previously' then s.deletes end as nb_del,
    case when s.status <> 'done_previously' then s.errors end as nb_err,
    o.project
from lp_runs r
join lp_outlined o on o.instance_id = r.instance_id
join lp_steps s on s.run_id = r.id
join lp_outlines d on d.outline = o.outline and d.prefix = substr(s.name, 1, 200) and d.step = s.name
where o.root is not null and s.status <> 'skipped' and s.kind <> 'exception';
CREATE VIEW snp_session as
select e.id as sess_no,
    (select coalesce(o.session_name, d.scenario, s.name) from lp_runs r join lp_outlined o on o.instance_id = r.instance_id join lp_steps s on s.run_id = r.id left join lp_outlines d on d.outline = o.outline and d.prefix = substr(s.name, 1, 200) and d.step = s.name where r.id = e.run_id and s.position = e.position) as sess_name,
    (select d.scenario from lp_runs r join lp_outlined o on o.instance_id = r.instance_id join lp_steps s on s.run_id = r.id left join lp_outlines d on d.outline = o.outline and d.prefix = substr(s.name, 1, 200) and d.step = s.name where r.id = e.run_id and s.position = e.position) as scen_name,
    (select d.scenario_version from lp_runs r join lp_outlined o on o.instance_id = r.instance_id join lp_steps s on s.run_id = r.id left join lp_outlines d on d.outline = o.outline and d.prefix = substr(s.name, 1, 200) and d.step = s.name where r.id = e.run_id and s.position = e.position) as scen_version, cast(null as bigint) as parent_sess_no,
    case
        when e.return_code is null then 'R' when e.return_code <> '0' then 'E' when e.error is null then 'D' else 'M'
    end as sess_status,
    strftime('%Y-%m-%d %H:%M:%f', e.started_at, 'unixepoch') as sess_beg, strftime('%Y-%m-%d %H:%M:%f', e.ended_at, 'unixepoch') as sess_end,
    cast(round(e.ended_at - e.started_at) as integer) as sess_dur,
    case
        when e.return_code = 'CANCELLED' and (select stop from lp_runs where id = e.run_id) is not null then 'ODI-1530'
        else replace(e.return_code, 'STOPPED', 'ODI-1530')
    end as sess_rc,
    e.error as error_message, e.row_count as nb_row, e.inserts as nb_ins, e.updates as nb_upd, e.deletes as nb_del,
    e.errors as nb_err, cast(null as bigint) as sb_no, (select o.context from lp_runs r join lp_outlined o on o.instance_id = r.instance_id join lp_steps s on s.run_id = r.id left join lp_outlines d on d.outline = o.outline and d.prefix = substr(s.name, 1, 200) and d.step = s.name where r.id = e.run_id and s.position = e.position) as context_code,
    coalesce(e.agent, (select agent from lp_runs where id = e.run_id)) as agent_name,
    (select started_by from lp_runs where id = e.run_id) as user_name, e.keywords as sess_keywords,
    (select o.project from lp_runs r join lp_outlined o on o.instance_id = r.instance_id join lp_steps s on s.run_id = r.id left join lp_outlines d on d.outline = o.outline and d.prefix = substr(s.name, 1, 200) and d.step = s.name where r.id = e.run_id and s.position = e.position) as project
from lp_sessions e;
CREATE VIEW snp_lp_step as
select i_lp_step, i_load_plan, par_i_lp_step, lp_step_name, lp_step_type, step_order, ind_enabled, scen_name,
    scen_version, var_name, var_op, var_value, except_behavior, project
from snp_lpi_step where i_lp_inst in (select max(instance_id) from lp_outlined group by root);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('lp_audit',10);
INSERT INTO "sqlite_sequence" VALUES('lp_credentials',1);
INSERT INTO "sqlite_sequence" VALUES('lp_instances',4);
INSERT INTO "sqlite_sequence" VALUES('lp_step_numbers',15);
INSERT INTO "sqlite_sequence" VALUES('lp_runs',5);
INSERT INTO "sqlite_sequence" VALUES('lp_sessions',9);
INSERT INTO "sqlite_sequence" VALUES('lp_output',2);
INSERT INTO "sqlite_sequence" VALUES('lp_values',2);
COMMIT;
