create view v_backfills as
select b.project, b.plan, b.context, b.id as backfill_id, b.first_date, b.last_date, b.state, b.reason, b.load_date,
    b.instance_id, (select count(*) from lp_backfill_dates d where d.backfill_id = b.id) as dates,
    (
        select count(*) from lp_backfill_dates d where d.backfill_id = b.id and d.status in ('done', 'warning')
    ) as dates_loaded,
    b.started_by, {utc b.started_at} as start_time, {utc b.ended_at} as end_time
from lp_backfills b;
