"""Takes what the exports say into the manifest. Scenarios stay in their exports until they are translated."""

from contextlib import suppress

from loadplan.model.errors import plural, some
from loadplan.odi.importing import topology
from loadplan.odi.importing.exports import Export, number
from loadplan.odi.importing.naming import Naming, path
from loadplan.odi.importing.passwords import without_passwords
from loadplan.odi.importing.sharing import variables_of
from loadplan.odi.importing.texts import GapError
from loadplan.odi.importing.variables import TEXTS, TYPES, read_variable, value_of
from loadplan.odi.manifest import LATEST, Plan, Query, Row, Schedule, scenario_key

_DESIGNS = ("SnpPackage", "SnpMapping", "SnpPop")


class Collector:
    def __init__(self, naming: Naming) -> None:
        self.naming, self.manifest = naming, naming.manifest
        self.scenarios: dict[str, tuple[Export, Row]] = {}
        self.notes: list[str] = []
        self.plans: dict[str, tuple[bool, str]] = {}  # each with whether it has steps, and its date
        self._schedules: dict[str, list[Schedule]] = {}
        self._scheduled: list[tuple[str, str, str]] = []  # scenarios that schedules name, and in which export
        self._folders: dict[str, list[str]] = {}
        self._differing: dict[str, None] = {}
        self._without_scenario: list[str] = []

    def take(self, export: Export) -> None:
        topology.learn(self.manifest.topology, export)
        for row in export.rows("SnpLagent"):
            self.naming.claim("agent", row.get("LagentName", ""))
        self._take_queries(export)
        for row in export.rows("SnpLoadPlan"):
            self._take_plan(export, row)
        for row in export.rows("SnpScen"):
            self._take_scenario(export, row)
        self._take_schedules(export)
        if not export.counts["SnpScen"] and any(export.counts[kind] for kind in _DESIGNS):
            self._without_scenario.append(export.file)

    def finish(self) -> None:
        self.manifest.schedules |= self._schedules
        for name in self.plans:
            self.naming.claim("plan", name, path([*self._folders[name], name], name))
        for key, (export, row) in self.scenarios.items():
            self.naming.scenario(
                row.get("ScenName", ""), row.get("ScenVersion", "001"), export.file, self._folders[key]
            )
        for mention in self._scheduled:
            self.naming.scenario(*mention)
        self._declare_variables()
        if self._differing:
            self.notes.append(
                f"The exports hold copies of different dates of {some(self._differing)}. The latest count."
            )
        if files := self._without_scenario:
            self.notes.append(
                f"{plural(len(files), 'export')}, such as {files[0]}, had mappings or packages but no scenario. "
                "Only ODI can generate their code: do that, and export the scenarios."
            )

    def _declare_variables(self) -> None:
        manifest = self.manifest
        # A variable is declared as its first scenario has it, until all that have it are imported again.
        settled = {
            name
            for key, each in manifest.scenarios.items()
            if each.imported and key not in self.scenarios
            for name in each.variables
        }
        for key, (export, row) in self.scenarios.items():
            record, rows = manifest.scenarios[key], list(export.rows("SnpVarScen", row.get("ScenNo")))
            record.imported, record.variables = True, sorted({each.get("VarName", "") for each in rows})
            for each in (each for each in rows if each.get("VarName", "") not in settled):
                self.naming.declare(name := each.get("VarName", ""))
                with suppress(GapError):  # which the scenario reports
                    manifest.variables[name] = read_variable(each, export)
                settled.add(name)
        for plan in manifest.plans.values():
            types = {row.get("VarName"): TYPES.get(row.get("VarDatatype", "")) for row in plan.variables}
            for name in (name for name in variables_of(plan) if name not in settled):
                declared = self.naming.declare(name)
                declared.type = types.get(name) or declared.type
                declared.secret &= declared.type == "text"

    def _take_queries(self, export: Export) -> None:
        projects = {row.get("IProject"): row.get("ProjectCode") for row in export.rows("SnpProject")}
        for row in export.rows("SnpVar"):
            project = "GLOBAL" if row.get("VarType") == "G" else projects.get(row.get("IProject"))
            if project and (query := _query(export, row)):
                self.manifest.queries[f"{project}.{row.get('VarName')}"] = query

    def _take_plan(self, export: Export, row: Row) -> None:
        name = row.get("LoadPlanName", "")
        steps, variables, given = (
            [_kept(export, each) for each in export.rows(kind, row.get("ILoadPlan"))]
            for kind in ("SnpLpStep", "SnpLpVar", "SnpLpStepVar")
        )
        self._place(name, export, row, name)
        for step in (step for step in steps if "ScenName" in step):
            path([step["ScenName"], step.get("ScenVersion", "")], export.file)
        if (rank := (bool(steps), row.get("LastDate", ""))) >= self.plans.get(name, rank):
            queries = {each.get("VarName", ""): query for each in variables if (query := _query(export, each))}
            description = (export.text(row.get("ITxtDesc"), *TEXTS) or "").strip()
            plan = Plan(_kept(export, row), steps, variables, given, queries, without_passwords(description) or None)
            self.manifest.plans[name], self.plans[name] = plan, rank

    def _take_scenario(self, export: Export, row: Row) -> None:
        """Of several copies, the latest that has steps."""
        key = scenario_key(row.get("ScenName", ""), row.get("ScenVersion", "001"))
        self._place(key, export, row, row.get("ScenName", ""), row.get("ScenVersion", ""))
        copies = [*filter(None, [self.scenarios.get(key)]), (export, row)]
        ranks = [(any(each.rows("SnpScenStep", own.get("ScenNo"))), own.get("LastDate", "")) for each, own in copies]
        self.scenarios[key] = copies[-1] if ranks[-1] >= ranks[0] else copies[0]
        if ranks[0] != ranks[-1]:
            self._differing[row.get("ScenName", "")] = None

    def _place(self, key: str, export: Export, row: Row, *names: str) -> None:
        """Not every copy of a plan or a scenario comes with its folder."""
        path([*(folders := export.folders(row)), *names], export.file)
        self._folders[key] = folders or self._folders.get(key, [])
        self._schedules.setdefault(key, [])

    def _take_schedules(self, export: Export) -> None:
        for row in export.rows("SnpPlanAgent"):
            name = row.get("ScenName", "")
            key = name if row.get("IndJobType") == "L" else scenario_key(name, row.get("ScenVersion", LATEST))
            if row.get("IndJobType") != "L":
                self._scheduled.append((name, row.get("ScenVersion", LATEST), export.file))
            values = {
                each.get("VarName", ""): value_of(each, export)
                for each in export.rows("SnpVarPlanAgent", row.get("IPlanAgent"))
            }
            schedule = Schedule(
                {field: value for field, value in _kept(export, row).items() if field != "IPlanAgent"}, values
            )
            if schedule not in self._schedules.setdefault(key, []):
                self._schedules[key].append(schedule)
        if (stated := sum(number(row, "PlanAgentNb") for row in export.rows("DwgExportSummary"))) > export.counts[
            "SnpPlanAgent"
        ]:
            self.notes.append(
                f"{export.file} counts {plural(stated, 'schedule')}, but holds {export.counts['SnpPlanAgent']}."
            )


def _kept(export: Export, row: Row) -> Row:
    """For the manifest: with its value in one field, and no default, which may be a password."""
    kept = {
        field: text
        for field, text in row.items()
        if not field.startswith(("Def", "Last", "VLast")) and "Value" not in field
    }
    return kept | ({"VarValue": value} if (value := value_of(row, export)) else {})


def _query(export: Export, row: Row) -> Query | None:
    sql = export.text(row.get("ITxtVarIn"), *TEXTS)
    if not sql or "LschemaName" not in row or without_passwords(sql, is_sql=True) != sql:
        return None
    return Query(sql, row["LschemaName"])
