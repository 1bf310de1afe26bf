"""Every route to an operation of Project. The server, its OpenAPI document and the client are made from this list."""

from loadplan.operations.project import Project
from loadplan.operations.versions.bundles import MAX_BYTES
from loadplan.remote.declaring import Route
from loadplan.remote.wire import download_bundle, upload_bundle

DOWNLOAD = Route("GET", "/bundle", "designer", download_bundle, media="application/zip", audit_as="export")
UPLOAD = Route("PUT", "/bundle", "designer", upload_bundle, most_bytes=MAX_BYTES)
BACKFILL = Route("POST", "/backfill", "operator", Project.backfill, status=202)
RESUME_BACKFILL = Route("POST", "/backfills/resume", "operator", Project.resume_backfill, status=202)

# Of an operation's routes, the client takes the first that offers all that it was given.
ROUTES = [
    Route("GET", "/plans/outline", "viewer", Project.show),
    Route("GET", "/plans/check", "viewer", Project.check, without=["connect"]),
    Route("POST", "/plans/check", "operator", Project.check),
    Route("POST", "/plans/enable", "operator", Project.enable),
    Route("POST", "/plans/disable", "operator", Project.disable),
    # Runs
    Route("GET", "/runs", "viewer", Project.runs),
    Route("GET", "/runs/status", "viewer", Project.status),
    Route("GET", "/runs/report", "viewer", Project.report),
    Route("GET", "/logs", "viewer", Project.logs),
    Route("POST", "/runs", "operator", Project.run, status=202),
    Route("POST", "/runs/preview", "operator", Project.preview_run),
    Route("POST", "/runs/restart", "operator", Project.restart, status=202),
    Route("POST", "/runs/restart/preview", "operator", Project.preview_restart),
    Route("POST", "/runs/stop", "operator", Project.stop),
    Route("POST", "/runs/mark-done", "operator", Project.mark_done),
    Route("POST", "/runs/abandon", "operator", Project.abandon),
    Route("POST", "/runs/purge", "admin", Project.purge, audit_as="purge"),
    # Kept values
    Route("GET", "/variables", "viewer", Project.variables),
    Route("POST", "/variables/set", "operator", Project.set_variable),
    Route("POST", "/variables/move", "operator", Project.move_variable),
    Route("POST", "/variables/reset", "operator", Project.reset_variable),
    # Monitoring
    Route("GET", "/overview", "viewer", Project.overview),
    Route("GET", "/agenda", "viewer", Project.agenda),
    Route("GET", "/executions", "viewer", Project.executions),
    Route("GET", "/filter-values", "viewer", Project.filter_values),
    Route("GET", "/last-load", "viewer", Project.last_load),
    Route("GET", "/runs/detail", "viewer", Project.run_detail),
    Route("GET", "/runs/steps", "viewer", Project.run_steps),
    Route("GET", "/runs/step", "viewer", Project.step_detail),
    Route("GET", "/runs/dependencies", "viewer", Project.dependencies),
    Route("GET", "/runs/timeline", "viewer", Project.timeline),
    Route("GET", "/sessions", "viewer", Project.sessions),
    Route("GET", "/sessions/detail", "viewer", Project.session),
    Route("GET", "/sessions/tasks", "viewer", Project.session_tasks),
    Route("GET", "/sessions/code", "viewer", Project.session_code),
    Route("GET", "/sessions/output", "viewer", Project.session_output),
    Route("GET", "/plans/start-form", "viewer", Project.start_form),
    Route("GET", "/topology", "viewer", Project.topology),
    Route("POST", "/connections/test", "operator", Project.test_connection),
    # Schedules
    Route("GET", "/schedules", "viewer", Project.schedules),
    Route("GET", "/schedules/times", "viewer", Project.fire_times),
    Route("GET", "/schedules/fires", "viewer", Project.fires),
    Route("GET", "/schedules/late", "viewer", Project.late),
    Route("POST", "/schedules/preview", "designer", Project.preview_schedule),
    Route("GET", "/runs/fire", "viewer", Project.fire_of),
    Route("GET", "/alerts", "viewer", Project.alerts),
    # Backfills
    BACKFILL,
    RESUME_BACKFILL,
    Route("GET", "/backfills", "viewer", Project.backfills),
    Route("GET", "/backfills/status", "viewer", Project.backfill_status),
    Route("POST", "/backfills/stop", "operator", Project.stop_backfill),
    Route("POST", "/backfills/abandon", "operator", Project.abandon_backfill),
    # Designing. A file's text is for designers only, since nothing in it is masked.
    Route("GET", "/designs", "viewer", Project.designs),
    Route("GET", "/designs/schema", "viewer", Project.plan_schema),
    Route("GET", "/designs/plan/view", "viewer", Project.view_plan),
    Route("GET", "/designs/plan", "designer", Project.read_plan),
    Route("POST", "/designs/plan", "designer", Project.create_plan, status=201),
    Route("PUT", "/designs/plan", "designer", Project.save_plan),
    Route("DELETE", "/designs/plan", "designer", Project.delete_plan),
    Route("POST", "/designs/plan/check", "designer", Project.check_plan),
    Route("POST", "/designs/plan/merge", "designer", Project.merge_plan),
    Route("POST", "/designs/plan/rename", "designer", Project.rename_plan),
    Route("GET", "/designs/plan/usage", "designer", Project.plan_usage),
    Route("GET", "/designs/scenario", "designer", Project.read_scenario),
    Route("POST", "/designs/scenario", "designer", Project.create_scenario, status=201),
    Route("PUT", "/designs/scenario", "designer", Project.save_scenario),
    Route("DELETE", "/designs/scenario", "designer", Project.delete_scenario),
    Route("POST", "/designs/scenario/check", "designer", Project.check_scenario),
    Route("POST", "/designs/scenario/merge", "designer", Project.merge_scenario),
    # Queries. On a connection, one can do all that a scenario can.
    Route("POST", "/repository/sql", "viewer", Project.sql, without=["connection"]),
    Route("POST", "/connections/sql", "designer", Project.sql, audit_as="sql on {connection}"),
    # Versions
    Route("GET", "/versions", "viewer", Project.versions),
    Route("GET", "/versions/changes", "designer", Project.compare_versions),
    Route("POST", "/versions", "designer", Project.deploy),
    Route("POST", "/versions/rollback", "designer", Project.rollback),
    DOWNLOAD,
    UPLOAD,
    Route("GET", "/repository/kind", "viewer", Project.repository_kind, without=["kind"]),
    Route("PUT", "/repository/kind", "admin", Project.repository_kind),
    # Agents
    Route("GET", "/agents", "viewer", Project.agents),
    Route("POST", "/agents/test", "operator", Project.test_agents),
    # Access
    Route("GET", "/users", "admin", Project.users),
    Route("POST", "/users", "admin", Project.add_user, status=201),
    Route("PATCH", "/users", "admin", Project.change_user),
    Route("DELETE", "/users", "admin", Project.remove_user),
    Route("POST", "/users/link", "admin", Project.sign_in_link, status=201),
    Route("GET", "/tokens", "admin", Project.tokens),
    Route("POST", "/tokens", "admin", Project.add_token, status=201),
    Route("DELETE", "/tokens", "admin", Project.revoke_token),
    Route("GET", "/audit", "admin", Project.audit),
]

NO_ROUTE = {
    "init": "it makes a project where there is none, and so no server",
    "follow": "it is the event stream of /logs/events",
    "export": "it names a file of the caller's, so the client downloads /bundle",
    "unpack": "it names a folder of the caller's, so the client downloads /bundle",
    "import_bundle": "it names a file of the caller's, so the client uploads to /bundle",
}
