-- The databases that a run writes. Runs of format 1 have no rows here.
create table lp_run_databases (
    run_id {bigint} not null references lp_runs on delete cascade,
    context text not null,  -- '' for none
    connection text not null,
    address text not null,  -- its path, or its URL without the account
    is_override {bool} not null,  -- --db put it in place of the project's own
    -- How a run that can be restarted has left it. Null if the run could not say.
    state text check (state in ('unchanged', 'marked', 'unmarked')),
    -- Of a run that succeeded: how the tokens of its load date's mark start there, or '' if it could write none.
    dates_origin text,
    primary key (run_id, context, connection)
);

-- JSON. It names the session's receipts.
alter table lp_sessions add column last_checkpoint text;
