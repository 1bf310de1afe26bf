"""A scenario as a package. Even one of a single step is, since a restart from the failed step must repeat it whole."""

from collections import defaultdict
from functools import cached_property

from loadplan.model.states import END, FAIL
from loadplan.odi.importing.commands import Commands
from loadplan.odi.importing.exports import Export, joined, number
from loadplan.odi.importing.naming import Naming, Unique
from loadplan.odi.importing.rendering import Document, stated
from loadplan.odi.importing.tasks import Tasks, has_code, side_of, todo
from loadplan.odi.importing.texts import GapError, Side, Texts
from loadplan.odi.importing.topology import Sites
from loadplan.odi.importing.variables import condition, read_variable, typed, value_of
from loadplan.odi.manifest import Row, Scenario

MANY_VISITS = 100_000_000  # ODI does not limit a loop
_WITH_TASKS = ("M", "F", "T", "SE", "OE", "CM", "CS", "CD", "JM", "JS", "JD", "RM", "RS", "RD")


class ScenarioTranslator:
    def __init__(self, naming: Naming, sites: Sites, export: Export, row: Row, record: Scenario) -> None:
        self.naming, self.export, self.row, self.record = naming, export, row, record
        self.texts = Texts(naming, sites, record.name, record.variables)
        self.texts.sequences = {each.get("SeqName", ""): each for each in self._rows("SnpSeqScen")}
        self.commands = Commands(self.texts, export.file)
        self.steps = {number(step, "Nno"): step for step in self._rows("SnpScenStep")}
        self.tasks = self._tasks()
        self._uses: dict[int, set[str]] = {}

    def _rows(self, kind: str) -> list[Row]:
        return list(self.export.rows(kind, self.row.get("ScenNo")))

    def _tasks(self) -> defaultdict[int, list[Row]]:
        pieces, tasks = defaultdict(list), defaultdict(list)
        for piece in self._rows("SnpScenTxt"):
            pieces[number(piece, "Nno"), number(piece, "ScenTaskNo"), piece.get("OrdType")].append(piece)
        for task in sorted(self._rows("SnpScenTask"), key=lambda task: number(task, "ScenTaskNo")):
            for kind, field in (("D", "DefTxt"), ("C", "ColTxt")):
                if text := joined(pieces[number(task, "Nno"), number(task, "ScenTaskNo"), kind]):
                    task[field] = text
            tasks[number(task, "Nno")].append(task)
        return tasks

    def translate(self) -> Document:
        record, unique = self.record, Unique(END, FAIL)
        reached = self._reached([start] if isinstance(start := self._skip(min(self.steps, default=-1)), int) else [])
        working = [nno for nno in sorted(self.steps) if self.steps[nno].get("StepType") != "VD"]
        order = [*reached, *(nno for nno in working if nno not in reached)] if reached else []
        names = {nno: unique(self.steps[nno].get("StepName", "")) for nno in order}
        following = dict(zip(order, [*(names[nno] for nno in order[1:]), END], strict=False))
        starts, written = self.commands.starts, {self._written(self.steps[nno]) for nno in reached}
        starts.stored = [name for name in record.variables if name in written and self.naming.declare(name).keep]
        steps = [self._step(nno, names, following[nno], is_reached=nno in reached) for nno in order]
        if starts.parent:  # a restart from the failed step keeps the value, and so waits for the same children
            parent = f"{self.naming.of(record)} in session ${{session_id}}"
            steps.insert(0, {"name": unique("name this session"), "set": {starts.parent: parent}})
        gaps = [{"name": unique("before it runs")} | todo(reason) for reason in self._gaps(reached)]
        record.tasks = sum(has_code(task) for tasks in self.tasks.values() for task in tasks)
        record.calls, record.starts = sorted(starts.calls), sorted(starts.children)
        record.plans = sorted(starts.plans)
        record.notes = list(self.texts.notes)
        heading = [f"ODI's scenario {record}.", *record.notes]
        # ODI repeats a failed scenario from its start without asking, unless the plan's step says otherwise.
        return {"#": "\n".join(heading), "restart": "new_session", "package": gaps + steps}

    def _gaps(self, reached: list[int]) -> list[str]:
        """Those of the scenario as a whole."""
        gaps = []
        if not self.steps or self.tasks.keys() - self.steps.keys():
            gaps.append("the export lacks steps of this scenario. Export it again, with its child components.")
        if any(self._target(nno, way) is None for nno in reached for way in ("Ok", "Ko")):
            gaps.append("a link leads to a step that the export lacks. Export the scenario again.")
        if (most := number(self.row, "MaxCecSess")) > 0:
            gaps.append(f"ODI runs it at most {most} at a time. Give the plans that run it one 'lock'.")
        self._trace_variables(reached)
        for row in self._rows("SnpVarScen"):
            try:
                own, declared = read_variable(row, self.export), self.naming.declare(name := row.get("VarName", ""))
                if own.type != declared.type or (own != declared and name in self.record.reads):
                    differences = f"the type {own.type}, the default {own.default} and the history {own.keep}"
                    gaps.append(f"here {name} has {differences}, unlike in other scenarios. Decide which should hold.")
            except GapError as gap:
                gaps.append(str(gap))
        return gaps

    def _trace_variables(self, reached: list[int]) -> None:
        written = {nno: name for nno in reached if (name := self._written(self.steps[nno]))}
        self.record.writes, self.record.reads = sorted({*written.values()}), []
        for name in self.record.variables:
            unset = self._reached(reached[:1], stops={nno for nno in written if written[nno] == name})
            self.record.reads += [name] * any(name in self._uses[nno] for nno in unset)

    def _written(self, step: Row) -> str | None:
        return step.get("VarName") if step.get("StepType") in ("V", "VS", "VP") else None

    # Links

    def _target(self, nno: int, way: str) -> int | str | None:
        """A step, END or FAIL. None if the step is missing."""
        step = self.steps[nno]
        if step.get(f"{way}Exit") == "1" or f"{way}NextStep" not in step:
            return END if way == "Ok" else FAIL
        return self._skip(number(step, f"{way}NextStep"))

    def _skip(self, nno: int) -> int | str | None:
        """Past the steps that only declare a variable."""
        for _ in self.steps:
            if not (step := self.steps.get(nno)) or step.get("StepType") != "VD":
                return nno if step else None
            if step.get("OkExit") == "1" or "OkNextStep" not in step:
                return END
            nno = number(step, "OkNextStep")
        return None

    def _reached(self, starts: list[int], stops: set[int] | None = None) -> list[int]:
        """The way of success first. From `stops`, only a failure leads on."""
        found: dict[int, None] = {}
        stack = list(starts)
        while stack:
            if (nno := stack.pop()) not in found:
                found[nno] = None
                stack += self._next(nno, ("Ko",) if stops and nno in stops else ("Ko", "Ok"))
        return list(found)

    def _next(self, nno: int, ways: tuple[str, ...] = ("Ko", "Ok")) -> list[int]:
        return [target for way in ways if isinstance(target := self._target(nno, way), int)]

    def _step(self, nno: int, names: dict[int, str], following: str, is_reached: bool) -> Document:
        step, self.texts.used = self.steps[nno], self._uses.setdefault(nno, set())
        ok, ko = (names[to] if isinstance(to := self._target(nno, way), int) else to or FAIL for way in ("Ok", "Ko"))
        try:
            work = self._work(step, self.tasks.get(nno, []), ends_session=ok == END)
        except GapError as gap:
            work = todo(str(gap), next(filter(has_code, self.tasks.get(nno, ())), None))
        if any("todo" in each for each in (work, *work.get("procedure", ()))):
            self.texts.used |= self._mentioned(step, *self.tasks.get(nno, ()))
        if "evaluate" in work:
            links = stated(on_true=ok if ok != following else None, on_false=ko)
        else:
            links = stated(on_success=ok if ok != following else None, on_failure=ko if ko != FAIL else None)
        if (retries := number(step, "KoRetry")) > 0:
            if "evaluate" in work:
                work = todo("ODI tries this test again when it is false. Write a loop.")
            delay = f"{pause}s" if (pause := number(step, "KoRetryInterv")) > 0 else None
            links |= {"retry": stated(attempts=retries + 1, delay=delay), "retry_from": "start"}
        if self._loops and nno in self._reached(self._next(nno)):
            links["max_visits"] = MANY_VISITS
        self._note(step, names[nno], is_reached)
        head = {"name": names[nno]}
        return head | work | links if "evaluate" in work else head | links | work

    def _mentioned(self, *rows: Row) -> set[str]:
        """The variables that code may use which was not understood."""
        text = " ".join(value for row in rows for value in row.values())
        is_hidden = any("1" in (row.get("DefIndEnc"), row.get("ColIndEnc")) for row in rows)
        return {name for name in self.record.variables if is_hidden or name.rpartition(".")[2] in text}

    @cached_property
    def _loops(self) -> bool:
        """Whether any link goes back. Most scenarios are chains, which need no search for loops."""
        return any(target <= nno for nno in self.steps for target in self._next(nno))

    def _note(self, step: Row, name: str, is_reached: bool) -> None:
        notes = self.texts.notes
        if not is_reached:
            notes[f"No link leads to '{name}', so it never runs: the first step is that of the lowest number."] = None
        if step.get("CleanupOnError") == "1":
            notes["Work tables stay after a failure, until the next run drops them. ODI dropped them at once."] = None
        if number(step, "OkExitCode") or number(step, "KoExitCode"):
            notes[f"The exit code that '{name}' states is not the session's return code."] = None

    # Work

    def _work(self, step: Row, tasks: list[Row], ends_session: bool) -> Document:
        kind = step.get("StepType")
        if "FContextCode" in step:
            raise GapError(
                f"it is forced into the context {step['FContextCode']}. Make it a plan's step with 'context'."
            )
        if kind in ("V", "VP", "VS", "VE"):
            return self._on_variable(step, tasks)
        if kind not in _WITH_TASKS or not tasks:
            raise GapError(f"its step type '{kind}' is unknown, or the export lacks its tasks. Write it by hand.")
        if any(task.get("TaskType") == "L" and task.get("TaskName1") != "SERIAL" for task in tasks):
            self.texts.notes["Tasks that ODI ran side by side within a mapping run one after another."] = None
        entries = Tasks(self.texts, self.commands).translate(tasks, kind == "OE", ends_session)
        if len(entries) == 1 and "on_error" not in entries[0]:
            return {key: value for key, value in entries[0].items() if key != "name"}
        if len(shared := {entry["connection"] for entry in entries if "connection" in entry}) == 1 and all(
            "sql" in e or "todo" in e for e in entries
        ):
            rest = [{key: value for key, value in entry.items() if key != "connection"} for entry in entries]
            return {"connection": shared.pop(), "procedure": rest}
        return {"procedure": entries}

    def _on_variable(self, step: Row, tasks: list[Row]) -> Document:
        theirs, operator = step.get("VarName", ""), step.get("VarOp")
        if not (name := self.texts.variable(theirs)) or not (declared := self.texts.declared(name)):
            raise GapError(f"{theirs} is no variable of this scenario. Declare it, and write the step.")

        def converted(text: str) -> str | None:
            return typed(theirs, self.texts.plain(text, Side()), declared.type)

        value = value_of(step, self.export)
        if step["StepType"] == "VE":
            return {"evaluate": self.texts.use(name)} | condition(theirs, operator, value, converted)
        if step["StepType"] != "VS":
            if len(queries := list(filter(has_code, tasks))) != 1 or "DefTxt" not in queries[0]:
                raise GapError(f"the export has no one query to refresh {theirs} by. Write the step.")
            source = Tasks(self.texts, self.commands).query(queries[0]["DefTxt"], side_of(queries[0], "Def"))
            return {"refresh": [name], "source": source}
        if operator == "=" and not declared.secret:
            return {"set": {name: value and converted(value)}}
        if operator in ("+", "++", "+=") and declared.type == "number" and (by := number(step, "VarIncr")):
            return stated(increment=self.texts.use(name), by=by if by != 1 else None)
        raise GapError(
            f"it sets {theirs}, which is secret, or sets it with the unknown operator '{operator}'. Write the step."
        )
