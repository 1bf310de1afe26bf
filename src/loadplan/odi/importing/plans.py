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
from loadplan.odi.importing.sharing import kept_apart, run_by, variables_of
from loadplan.odi.importing.tasks import Tasks
from loadplan.odi.importing.texts import GapError, Side, Texts
from loadplan.odi.importing.topology import Sites
from loadplan.odi.importing.variables import condition, typed
from loadplan.odi.manifest import Plan, Row

_RESTARTS = {  # by step type; the first is ODI's default
    "SE": {"SF": "from_failure", "SC": "all_children", "SA": "all_children"},
    "PA": {"PA": "all_children", "PF": "failed_children"},
    "RS": {"RN": "new_session", "RS": "failed_step", "RT": "failed_task"},
}
Values = dict[str, str | None]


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
            if not naming.declare(theirs).secret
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
        self._in_handler = False

    def translate(self) -> Document:
        row, roots = self.plan.row, [step for step in self.children[None] if step.get("LpStepType") != "EX"]
        if len(roots) != 1 or roots[0].get("LpStepType") != "SE":
            self.gaps.append(
                "the export has no one serial root step. Export the plan again, with its child components."
            )
        root = self._step(roots[0], 0, ROOT, "SE") if roots else {}
        steps = root.pop("serial", [])
        self._in_handler = True
        handlers = {self.handlers[s.get("ILpStep")]: self._branch(s, 0) for s in self.children[None] if s not in roots}
        if lost := [step.get("LpStepName", "") for step in self.plan.steps if id(step) not in self._seen]:
            self.gaps.append(f"the step '{lost[0]}' has no place in its tree. Export the plan again.")
        gaps, notes = kept_apart(self.naming, self.name)
        self.gaps += gaps
        self.texts.notes |= dict.fromkeys(notes)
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

    def _step(self, row: Row, depth: int, name: str | None = None, kind: str | None = None) -> Document:
        self._seen.add(id(row))
        kind = kind or row.get("LpStepType", "")
        name = name or self.unique(row.get("LpStepName") or row.get("ScenName") or kind)
        step = {"name": name} | self._properties(row, name, kind) | self._values(row, name)
        return step | (self._body(row, kind, name, depth) or {"serial": []})

    def _body(self, row: Row, kind: str, name: str, depth: int) -> Document | None:
        with self._noting(name):
            if depth > MAX_DEPTH:
                raise GapError(f"steps are nested more than {MAX_DEPTH} deep. Split the plan.")
            if kind == "RS" and "ScenName" in row:
                return {"run": self.naming.of(run_by(self.naming, row["ScenName"], row.get("ScenVersion"), self.name))}
            if kind == "CS":
                return self._case(row, name, depth)
            if kind not in ("SE", "PA"):
                self.gaps.append(
                    f"step '{name}': its type '{kind}' is unknown here, or it names no scenario. Write it."
                )
            steps = [self._step(child, depth + 1) for child in self._below(row)]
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
            context=self._context(row),
            agent=self.naming.claim("agent", row["LagentName"]) if "LagentName" in row else None,
            keywords=keywords or None,
        )

    def _context(self, row: Row) -> str | None:
        code, topology = row.get("ContextCode"), self.naming.manifest.topology
        if not code or code != topology.default_context:
            return code and self.naming.claim("context", code)
        # Under ODI's own name for it, --context would reach a twin of the project, with other kept values and locks.
        return None if {*topology.contexts.values()} == {code} else self.naming.claim("context", code, "odi_default")

    def _values(self, row: Row, name: str) -> Document:
        values, refreshed = Values(), []
        for given in self.given[row.get("ILpStep")]:
            theirs = given.get("VarName", "")
            ours, declared = self.naming.claim("variable", theirs), self.naming.declare(theirs)
            with self._noting(name):
                if declared.secret:
                    raise GapError(f"it gives a value to {theirs}, which is secret. Give that when the plan starts.")
                if any("refresh" in field.lower() and flag == "1" for field, flag in given.items()):
                    self.variables[ours] |= self._query(theirs)
                    refreshed.append(ours)
                elif "VarValue" in given:
                    values[ours] = typed(theirs, self.texts.plain(given["VarValue"], Side()), declared.type)
                else:
                    raise GapError(
                        f"it lists {theirs} with no value, and no known flag to refresh it. Write 'set' or 'refresh'."
                    )
        return stated(set=values or None, refresh=refreshed or None)

    def _query(self, theirs: str) -> Document:
        if not (query := self.plan.queries.get(theirs) or self.naming.manifest.queries.get(theirs)):
            raise GapError(f"it refreshes {theirs}, whose query was not exported. Import that variable's export too.")
        source = Tasks(self.texts, Commands(self.texts, self.name)).query(query.sql, Side(query.schema))
        return {"refresh_wins": True, "connection": source["connection"], "refresh": source["sql"]}

    def _case(self, row: Row, name: str, depth: int) -> Document:
        if not (theirs := row.get("VarName")):
            raise GapError("the variable that it tests is not in a known field. Write the case.")
        ours, type_name = self.naming.claim("variable", theirs), self.naming.declare(theirs).type
        case: Document = {"case": ours, "when": []}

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
            steps = self._branch(child, depth)
            if test:
                case["when"].append(head | test | {"steps": steps})
            else:
                case["else"] = steps
        return case

    def _branch(self, row: Row, depth: int) -> list[Document]:
        """A branch or a handler has no properties here, so those that it has in ODI go on a serial step inside it."""
        step = self._step(row, depth + 1, kind="SE")
        if row.get("LpStepType") == "CW":
            step.pop("enabled", None)
        steps: list[Document] = step["serial"] if step.keys() == {"name", "serial"} else [step]
        return steps
