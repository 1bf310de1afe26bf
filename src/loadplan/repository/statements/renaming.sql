-- name: rename_instances
update lp_instances set plan = :new where project = :project and plan = :old

-- name: rename_latest_runs
update lp_latest_runs set plan = :new where project = :project and plan = :old

-- name: drop_switches_of_new_name
delete from lp_switches where project = :project and plan = :new

-- name: rename_switches
update lp_switches set plan = :new where project = :project and plan = :old

-- name: drop_values_of_new_file
delete from lp_values where project = :project and home = :new_file

-- name: rename_values
update lp_values set home = :new_file where project = :project and home = :old_file
