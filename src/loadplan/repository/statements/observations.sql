-- name: add_observation
insert into lp_observations values (?, ?, ?, ?, ?)

-- name: observations
select observation, stands from lp_observations where instance_id = ? order by run_number

-- name: outdate_observations
update lp_observations set stands = false where instance_id = ? and run_number < ? and step = ?

-- name: add_review
insert into lp_reviews (token, number, observation) values (?, ?, ?)

-- name: open_reviews
select token, number, observation from lp_reviews join lp_assignments using (token)
where run_id = ? and verdict is null

-- name: close_review
update lp_reviews set verdict = ? where token = ? and number = ?

-- name: verdict
select verdict from lp_reviews where token = ? and number = ?
