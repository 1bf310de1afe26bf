"""A load plan as a plan."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from loadplan.compiler.limits import MAX_DEPTH
from loadplan.model.tree import ROOT
from loadplan.odi.importing.commands import Commands
from loadplan.odi.importing.exports import number
from loadplan.odi.importing.naming import Naming, Unique
from loadplan.odi.importing.rendering import Document, stated
from loadplan.odi.importing.tasks import Tasks
from loadplan.odi.importing.texts import GapError, Side, Texts
from loadplan.odi.importing.topology import Sites
from loadplan.odi.importing.variables import condition, typed
from loadplan.odi.manifest import LATEST, Plan, Row, Scenario

_RESTARTS = {  # by step type; the first is ODI's default
    "SE": {"SF": "from_failure", "SC": "all_children", "SA": "all_children"},
    "PA": {"PA": "all_children", "PF": "failed_children"},
    "RS": {"RN": "new_session", "RS": "failed_step", "RT": "failed_task"},
}
_FRESH = "A step's refresh beats a startup value in ODI, so it goes through this variable."
Values = dict[str, str | None]


def run_by(naming: Naming, name: str, version: str | None, file: str) -> Scenario:
    """The scenario that a step or a schedule names."""
    version = version or LATEST
    return naming.scenario(name, [version, *naming.manifest.versions(name)][-1] if version == LATEST else version, file)


def variables_of(plan: Plan) -> list[str]:
    rows = (*plan.variables, *plan.step_variables, *plan.steps)
    return list(dict.fromkeys(row["VarName"] for row in rows if "VarName" in row))


class PlanTranslator:
    """What it cannot translate goes into `gaps`, and the step is written as far as it is understood."""

    def __init__(self, naming: Naming, sites: Sites, name: str, plan: Plan) -> None:
        self.naming, self.name, self.plan = naming, name, plan
        self.texts = Texts(naming, sites, name, variables_of(plan))
        self.gaps: list[str] = []
        self.unique = Unique(ROOT, "todo")
        # ODI takes no default from a plan's variable, nor the value of an earlier run.
        self.variables: Document = {
            ours: stated(type=kind if (kind := naming.declare(theirs).type) != "text" else None, nullable=True)
            for ours, theirs in self.texts.variables.items()
        }
        self.children: defaultdict[str | None, list[Row]] = defaultdict(list)
        for step in sorted(plan.steps, key=lambda step: number(step, "StepOrder")):
            self.children[step.get("ParILpStep")].append(step)
        self.given: defaultdict[str | None, list[Row]] = defaultdict(list)
        for row in plan.step_variables:
            self.given[row.get("ILpStep")].append(row)
        self.handlers = {
            step.get("ILpStep"): self.unique(step.get("LpStepName", "exception"))
            for step in self.children[None]
            if step.get("LpStepType") == "EX"
        }
        self._seen: set[int] = set()
        self._moved: dict[str, str] = {}  # kept variables, each with the step that has changed it
        self._in_handler = False

    def translate(self) -> Document:
        row, roots = self.plan.row, [step for step in self.children[None] if step.get("LpStepType") != "EX"]
        if len(roots) != 1 or roots[0].get("LpStepType") != "SE":
            self.gaps.append(
                "the export has no one serial root step. Export the plan again, with its child components."
            )
        root = self._step(roots[0], {}, 0, ROOT, "SE") if roots else {}
        steps = root.pop("serial", [])
        self._in_handler = True
        handlers = {
            self.handlers[s.get("ILpStep")]: self._branch(s, {}, 0) for s in self.children[None] if s not in roots
        }
        if lost := [step.get("LpStepName", "") for step in self.plan.steps if id(step) not in self._seen]:
            self.gaps.append(f"the step '{lost[0]}' has no place in its tree. Export the plan again.")
        if any(row.get(field, "AK") != "AK" for field in ("IndSessLog", "IndStepLog")):
            self.texts.notes["Its codes for which logs to keep are unknown, so all are kept."] = None
        return stated(
            description=self.plan.description,
            concurrency=self._concurrency(),
            unfinished="ignore",
            keep_log_days=max(number(row, "KeepLogHdays"), 0) or None,
            log_level=min(max(number(row, "TaskLogLevel"), 1), 5) if "TaskLogLevel" in row else None,
            variables=self.variables or None,
            **{key: value for key, value in root.items() if key != "name"},
            steps=steps,
            exceptions=handlers or None,
        )

    def _concurrency(self) -> str:
        most, behaviour = number(self.plan.row, "MaxCecLpr"), self.plan.row.get("CecLprBehavior", "E")
        if most > 1 or (most == 1 and behaviour != "E"):
            self.gaps.append(f"ODI allows {most} at a time, and then does '{behaviour}'. Choose its 'concurrency'.")
        return "error" if most > 0 else "allow"

    @contextmanager
    def _noting(self, name: str) -> Iterator[None]:
        try:
            yield
        except GapError as gap:
            self.gaps.append(f"step '{name}': {gap}")

    def _step(
        self, row: Row, inherited: Values, depth: int, name: str | None = None, kind: str | None = None
    ) -> Document:
        """`inherited` is what its parent has refreshed, for it to set."""
        self._seen.add(id(row))
        kind = kind or row.get("LpStepType", "")
        name = name or self.unique(row.get("LpStepName") or row.get("ScenName") or kind)
        step: Document = {"name": name} | self._properties(row, name, kind)
        values, refreshed = self._values(row, name)
        hands_on = row.get("LpStepType") in ("CW", "CE") and not (values or refreshed)  # a branch cannot set
        step |= stated(set=None if hands_on else inherited | values or None)
        # A step's own `set` comes before its refresh, so those inside it take the refreshed value.
        inside, inner = inherited if hands_on else Values(), step
        for variable, fresh in refreshed.items():
            if any(f"${{{each}" in self.variables[fresh]["refresh"] for each in inside):
                inner["serial"] = [nested := {"name": self.unique(f"{name} {variable}"), "set": inside}]
                inside, inner = {}, nested
            inner.setdefault("refresh", []).append(fresh)
            inside[variable] = f"${{{fresh}}}"
        if refreshed and (inner is not step or kind == "RS"):
            restart = step.pop("restart", None)
            inner["serial"] = [nested := stated(name=self.unique(name), restart=restart, set=inside)]
            inside, inner = {}, nested
        if refreshed and "exception" in step:
            self.texts.notes[f"The handler of '{name}' does not see the values that this step refreshes."] = None
        inner |= self._body(row, kind, name, inside, depth) or {"serial": []}
        return step

    def _body(self, row: Row, kind: str, name: str, inside: Values, depth: int) -> Document | None:
        with self._noting(name):
            if depth > MAX_DEPTH:
                raise GapError(f"steps are nested more than {MAX_DEPTH} deep. Split the plan.")
            if kind == "RS" and "ScenName" in row:
                return {"run": self._scenario(row, name)}
            if kind == "CS":
                return self._case(row, name, inside, depth)
            if kind not in ("SE", "PA"):
                self.gaps.append(
                    f"step '{name}': its type '{kind}' is unknown here, or it names no scenario. Write it."
                )
            steps = [self._step(child, inside, depth + 1) for child in self._below(row)]
            if kind != "PA":
                return {"serial": steps}
            if number(row, "MaxParError") < 0 or "MaxParError" not in row:
                self.texts.notes[f"'{name}' states no number of failures to tolerate, so it tolerates none."] = None
            return stated(max_errors=max(number(row, "MaxParError"), 0) or None, parallel=steps)
        return None

    def _below(self, row: Row) -> list[Row]:
        return [child for child in self.children[row.get("ILpStep", "")] if id(child) not in self._seen]

    def _properties(self, row: Row, name: str, kind: str) -> Document:
        restarts, handler = _RESTARTS.get(kind, {}), row.get("ILpStepExcept")
        restart, behaviour = row.get("RestartType", next(iter(restarts), "")), row.get("ExceptBehavior", "R")
        with self._noting(name):
            if restarts and restart not in restarts:
                raise GapError(f"its restart type '{restart}' is unknown. Give it 'restart'.")
            if behaviour not in ("R", "I"):
                raise GapError(f"what it does after a failure, '{behaviour}', is unknown. Give it 'on_error'.")
            if handler and (self._in_handler or handler not in self.handlers):
                raise GapError("its exception step is missing, or it is inside one itself. Decide what it should run.")
        listed = row.get("SessKeywords") or (self.plan.row.get("SessKeywords", "") if name == ROOT else "")
        keywords = [each.strip() for each in listed.split(",") if each.strip()]
        return stated(
            enabled=False if row.get("IndEnabled") == "0" else None,
            restart=restarts.get(restart) if restart != "SF" else None,
            timeout=f"{seconds}s" if (seconds := number(row, "StepTimeout")) > 0 else None,
            exception=self.handlers.get(handler) if handler and not self._in_handler else None,
            on_error="ignore" if behaviour == "I" else None,
            priority=number(row, "StepPriority") or None,
            context=self.naming.claim("context", row["ContextCode"]) if "ContextCode" in row else None,
            agent=self.naming.claim("agent", row["LagentName"]) if "LagentName" in row else None,
            keywords=keywords or None,
        )

    def _values(self, row: Row, name: str) -> tuple[Values, dict[str, str]]:
        """What it sets, and what it refreshes, each with the variable that takes the query's result."""
        values, refreshed = Values(), {}
        for given in self.given[row.get("ILpStep")]:
            theirs = given.get("VarName", "")
            ours, declared = self.naming.claim("variable", theirs), self.naming.declare(theirs)
            with self._noting(name):
                if declared.secret:
                    raise GapError(f"it gives a value to {theirs}, which is secret. Give that when the plan starts.")
                if any("refresh" in field.lower() and flag == "1" for field, flag in given.items()):
                    refreshed[ours] = self._fresh(theirs, ours)
                elif "VarValue" in given:
                    values[ours] = typed(theirs, self.texts.plain(given["VarValue"], Side()), declared.type)
                else:
                    raise GapError(
                        f"it lists {theirs} with no value, and no known flag to refresh it. Write 'set' or 'refresh'."
                    )
        return values, refreshed

    def _fresh(self, theirs: str, ours: str) -> str:
        if not (query := self.plan.queries.get(theirs) or self.naming.manifest.queries.get(theirs)):
            raise GapError(f"it refreshes {theirs}, whose query was not exported. Import that variable's export too.")
        source = Tasks(self.texts, Commands(self.texts, self.name)).query(query.sql, Side(query.schema))
        name = self.naming.claim("own", f"{theirs} refreshed", f"{ours}_refreshed")
        self.variables["#fresh"] = _FRESH
        self.variables[name] = self.variables[ours] | {"connection": source["connection"], "refresh": source["sql"]}
        return name

    def _scenario(self, row: Row, name: str) -> str:
        scenario = run_by(self.naming, row["ScenName"], row.get("ScenVersion"), self.name)
        manifest, inside = self.naming.manifest, [scenario]
        for each in inside:
            called = (manifest.scenarios[key] for key in each.calls)
            inside += [
                found for c in called if (found := run_by(self.naming, c.name, c.version, self.name)) not in inside
            ]
        for variable in dict.fromkeys(variable for each in inside for variable in each.reads):
            if variable in self._moved and variable not in self.texts.variables.values():
                cause = f"it reads {variable} after '{self._moved[variable]}' has changed it, but sees the old value"
                self.gaps.append(f"step '{name}': {cause}. Set or refresh it on a step above both.")
        if row.get("IndEnabled") != "0":
            self._moved |= {v: name for each in inside for v in each.writes if self.naming.declare(v).keep}
        return self.naming.of(scenario)

    def _case(self, row: Row, name: str, inside: Values, depth: int) -> Document:
        if not (theirs := row.get("VarName")):
            raise GapError("the variable that it tests is not in a known field. Write the case.")
        ours, type_name = self.naming.claim("variable", theirs), self.naming.declare(theirs).type
        case: Document = {"case": (inside.get(ours) or ours).strip("${}"), "when": []}

        def converted(text: str) -> str | None:
            if "${" in (value := self.texts.plain(text, Side())):
                raise GapError("a branch compares it with another variable. Refresh a variable that tells the result.")
            return typed(theirs, value, type_name)

        for child in self._below(row):
            kind, test = child.get("LpStepType"), Document(is_null=True)
            with self._noting(child.get("LpStepName", name)):
                if kind not in ("CW", "CE") or (kind == "CE" and "else" in case):
                    raise GapError(f"its type '{kind}' does not belong in a case. Write the branch.")
                test = condition(theirs, child.get("VarOp"), child.get("VarValue"), converted) if kind == "CW" else {}
            head = stated(
                name=self.unique(child.get("LpStepName", "when")),
                enabled=False if child.get("IndEnabled") == "0" else None,
            )
            steps = self._branch(
                child, inside | {ours: None} if test.get("is_null") and ours in inside else inside, depth
            )
            if test:
                case["when"].append(head | test | {"steps": steps})
            else:
                case["else"] = steps
        return case

    def _branch(self, row: Row, inside: Values, depth: int) -> list[Document]:
        """A branch or a handler has no properties here, so those that it has in ODI go on a serial step inside it."""
        step = self._step(row, inside, depth + 1, kind="SE")
        if row.get("LpStepType") == "CW":
            step.pop("enabled", None)
        steps: list[Document] = step["serial"] if step.keys() == {"name", "serial"} else [step]
        return steps
