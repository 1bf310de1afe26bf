"""One session's way through a procedure or package."""

import time
from collections import Counter
from typing import TYPE_CHECKING

from msgspec.structs import replace

from loadplan.model.frames import LONGEST_MESSAGE, advanced, completed, stopped
from loadplan.model.states import (
    CANCELLED,
    END,
    FAIL,
    FAILED,
    FINAL,
    OK,
    UNKNOWN_COUNTS,
    Frame,
    Outcome,
    Progress,
)
from loadplan.model.values import canonical, format_duration
from loadplan.model.variables import assigned, interpolate, typed
from loadplan.scenarios.program import Program
from loadplan.scenarios.session import Session
from loadplan.scenarios.transactions import checkpoint_of_part
from loadplan.sql.script import Script
from loadplan.sql.statements import is_session_setting

if TYPE_CHECKING:
    from loadplan.scenarios.executor import Executor
    from loadplan.scenarios.flows.flow import Flow, Part


class Walk:
    def __init__(self, flow: "Flow", executor: "Executor", session: Session) -> None:
        self.flow, self.executor, self.session = flow, executor, session
        self.parts = {part.name: part for part in flow.parts}
        self.values, self.frames = session.values, session.frames
        start = Progress(0, "", False, UNKNOWN_COUNTS, at=next(iter(self.parts), END), is_package=flow.is_package)
        self.progress = session.resume or start
        self.failure: Outcome | None = None  # of `progress.failed`, if it happened in this session

    def run(self) -> Outcome:
        if problem := self.session.resume and (self.flow.cannot_resume(self.progress) or self._restore_settings()):
            return self._stopped_by(Outcome(FAILED, f"cannot resume: {problem}"))
        visits: Counter[str] = Counter()
        while (name := self.progress.at) != END:
            part = self.parts[name]
            visits[name] += 1
            if visits[name] > part.max_visits:
                message = f"the loop came to {name} more than {part.max_visits:,} times"
                return self._stopped_by(Outcome(FAILED, f"{part.place}: {message}. End it, or raise max_visits."))
            if name == self.progress.failed:  # it has another go
                self.progress, self.failure = replace(self.progress, failed="", is_torn=False), None
            outcome, target = self._attempts(part)
            if outcome.return_code != OK:
                earlier = f"\nBefore that: {self.failure.error}" if self.failure and target == FAIL else ""
                error = f"{outcome.error or 'it was cancelled'}\n(in {name}){earlier}"
                error = self.session.host.secrets.mask(error)[:LONGEST_MESSAGE]
                outcome = replace(outcome, error=error)
                if target == FAIL or outcome.return_code in (CANCELLED, *FINAL) or self.session.stopping:
                    return self._stopped_by(outcome)
                outcome = self._pass_over(part, outcome)
            self.progress = advanced(self._after(part, target), outcome)
            if target == FAIL:
                goes_back = f" A restart goes back to {self.progress.at}, which had failed."
                told = Outcome(FAILED, f"{part.place}: {name} leads to fail.{goes_back * (self.progress.at != name)}")
                return self._stopped_by(self.failure if self.failure and self.progress.at != name else told)
        return completed(self._at_end(self.progress))

    def _at_end(self, progress: Progress) -> Progress:
        if not self.flow.is_called:
            return progress
        variables = self.session.variables
        return replace(progress, values={name: text for name, text in progress.values.items() if variables[name].keep})

    def _pass_over(self, part: "Part", failure: Outcome) -> Outcome:
        """What the part committed stays, and counts."""
        self.session.log(f"{part.name} failed, and {part.on_failure} follows: {failure.error}")
        changed_rows = bool(self.progress.inner and self.progress.inner.changed_rows)
        if not (is_ignored := part.on_failure == part.on_success):
            self.failure, self.progress = failure, replace(self.progress, failed=part.name, is_torn=changed_rows)
        return Outcome(
            OK, failure.error, failure.counts, changed_rows=changed_rows, has_gap=is_ignored and part.may_load
        )

    def _after(self, part: "Part", target: str) -> Progress:
        progress = replace(
            self.progress,
            at=target,
            inner=None,
            passed=tuple(dict.fromkeys((*self.progress.passed, part.name))),
            has_worked=self.progress.has_worked or bool(part.program),
        )
        if target == END:
            return self._at_end(progress)
        if target != FAIL:
            return progress
        # It is taken up again at the step that went wrong, unless it had found its way back and done more work.
        cleans_up = progress.failed in self.parts and part.name not in self._after_success_of(progress.failed)
        return replace(progress, at=progress.failed if cleans_up else part.name, warning=None)

    def _after_success_of(self, name: str) -> set[str]:
        found, stack = set(), [self.parts[name].on_success]
        while stack:
            if (part := self.parts.get(stack.pop())) and part.name not in found:
                found.add(part.name)
                stack += [part.on_success, *[part.on_false] * bool(part.evaluate)]
        return found

    def _stopped_by(self, outcome: Outcome) -> Outcome:
        return stopped(self.progress, replace(outcome, progress=self.progress.inner))

    def _attempts(self, part: "Part") -> tuple[Outcome, str]:
        """How the part ended, and where that leads."""
        session = self.session
        session.rows_left = None
        for attempt in range(1, part.attempts + 1):
            if session.stopping:
                return Outcome(CANCELLED), FAIL
            told = (
                {"error_step": self.progress.failed, "error_message": self.failure.error if self.failure else None}
                if self.progress.failed
                else {}
            )
            session.values = {**self.values, **self.progress.values, **told}
            session.part = part.name, part.log_level
            outcome, target = (
                (self._work(part, part.program), part.on_success) if part.program else self._on_variables(part)
            )
            if outcome.return_code == OK:
                return outcome, target
            self.progress = replace(self.progress, inner=outcome.progress or self.progress.inner)
            if attempt == part.attempts or outcome.return_code in (CANCELLED, *FINAL):
                break
            session.log(f"{part.name} failed, and is tried again in {format_duration(part.delay)}: {outcome.error}")
            due = time.monotonic() + part.delay
            while time.monotonic() < due and not session.stopping:
                session.waits(f"waits {format_duration(part.delay)} to try {part.name} again")
                time.sleep(min(0.05, part.delay))
            session.waits(None)
            if part.retries_whole and not session.stopping:
                self._start_over()
        return outcome, part.on_failure

    def _start_over(self) -> None:
        """The step in hand. What it has committed stays, and counts."""
        if inner := self.progress.inner:
            counts, changed = (
                self.progress.counts.plus_known(inner.counts),
                self.progress.changed_rows or inner.changed_rows,
            )
            self.progress = replace(self.progress, inner=None, counts=counts, changed_rows=changed)
        self.session.rows_left = None

    def _work(self, part: "Part", program: Program) -> Outcome:
        session = self.session
        session.resume = self.progress.inner
        session.frames = (*self.frames, Frame(replace(self.progress, inner=None), self._after(part, part.on_success)))
        checkpoint_of_part(session, program)
        return self.executor.run_part(program, session)

    def _on_variables(self, part: "Part") -> tuple[Outcome, str]:
        session, variables = self.session, self.session.variables
        try:
            for name, template in part.set:
                self._bind(name, canonical(assigned(template, session.values, variables), variables[name].type))
            if name := part.increment or "":
                self._bind(name, canonical(typed([name], session.values, variables)[name] + part.by, "number"))  # type: ignore[operator]
            if part.evaluate:
                name, written = part.evaluate
                operands = tuple(interpolate(each, session.values, variables) for each in written.operands)
                condition = replace(written, operands=operands)
                holds = condition.matches(typed([name], session.values, variables)[name], variables[name].type)
                session.log(f"{part.name}: {name} {condition} is {str(holds).lower()}")
                return Outcome(), part.on_success if holds else part.on_false
        except (ValueError, TypeError) as error:
            return Outcome(
                FAILED, f"{part.place}: {error if isinstance(error, ValueError) else f'{name} is null.'}"
            ), FAIL
        for name, query in part.refresh:
            with session.unrecorded():
                outcome, value = self.executor.refresh(name, query, session)
            if outcome.return_code != OK:
                return outcome, FAIL
            self._bind(name, value)
        return Outcome(), part.on_success

    def _bind(self, name: str, value: str | None) -> None:
        self.session.values = {**self.session.values, name: value}
        if self.session.variables[name].secret:  # progress is stored, so a resumed flow does not have it
            self.values = {**self.values, name: value}
        else:
            self.progress = replace(self.progress, values={**self.progress.values, name: value})

    def _restore_settings(self) -> str | None:
        """Those that the earlier session made, and the secrets that it refreshed. Returns what went wrong."""
        self.session.values = {**self.values, **self.progress.values}
        with self.session.unrecorded():
            for part in (part for part in self.flow.parts if part.name in self.progress.passed):
                for name, query in (each for each in part.refresh if self.session.variables[each[0]].secret):
                    outcome, value = self.executor.refresh(name, query, self.session)
                    if outcome.return_code != OK:
                        return outcome.error or "it was cancelled."
                    self._bind(name, value)
                for program in part.program.walk() if part.program else ():
                    if program.script and (kept := list(filter(is_session_setting, program.script.statements))):
                        only = replace(program, script=Script(program.script.dialect, kept, True, {}), bulk=None)
                        if error := self.executor.query(only, self.session, 1)[0].error:
                            return error
        return None
