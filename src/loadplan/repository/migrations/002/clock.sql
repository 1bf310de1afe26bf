-- How far a schedule's fire times had been recorded when the clock was last set back.
alter table lp_schedules add column rewound_from {time} not null default 0;

-- It was started while a clock was ahead, and its time has not come yet.
alter table lp_fires add column early {bool} not null default false;
