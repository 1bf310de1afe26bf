-- name: save_agent_folder
insert into lp_agent_folders values (:agent, :folder) on conflict (agent) do update set folder = excluded.folder

-- name: agent_folders
select agent, folder from lp_agent_folders

-- name: database_files
select path, file from lp_database_files where instance_id = :instance_id

-- name: bind_database_file
insert into lp_database_files select instance_id, :path, :file from lp_runs where id = :run
on conflict (instance_id, path) do update set file = lp_database_files.file
returning file
