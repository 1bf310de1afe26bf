"""Raises alerts and delivers them. The repository makes each happen once, whichever process gets there first."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from loadplan.model.errors import LoadplanError, Place, plural
from loadplan.model.project import ProjectFiles
from loadplan.model.redaction import WITHHELD, redacted_error
from loadplan.model.secrets import Secrets
from loadplan.model.specs import AlertKind, PlanSpec, ProjectSpec
from loadplan.model.states import CANCELLED, FAILED, LOST, OK, REFUSED, SELF_EXPLAINED, STOPPED
from loadplan.model.topology import ENV, UnsetEnvError, expand_env
from loadplan.operations.history.status import restart_command
from loadplan.operations.runs.launch import Launch
from loadplan.operations.schedules.sending import SEND_SECONDS, send
from loadplan.operations.workspace import Workspace
from loadplan.repository.alerts import Alert, Alerts, Delivery, topic_of
from loadplan.repository.backfills import Backfills
from loadplan.repository.records import Run
from loadplan.repository.repository import Repository

CLAIM_SECONDS = 2 * SEND_SECONDS  # after which a delivery whose sender has died is made again
GIVE_UP_SECONDS = 86400
MAX_STEPS, MAX_ERROR = 5, 600  # that an alert shows: steps, and characters of each one's error
_CONTROL = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_MENTION = re.compile(r"@(?=everyone|here|channel|all\b|room)|<(?=[@!#])")


class Recipient(Struct, frozen=True):
    name: str  # what the repository knows it by
    url: str  # as written
    kinds: frozenset[AlertKind]
    place: Place

    def __repr__(self) -> str:
        return f"Recipient({self.name!r})"


def recipients_of(owner: ProjectSpec | PlanSpec) -> list[Recipient] | None:
    """None if they cannot be read."""
    if owner.lost("notify"):
        return None
    found = []
    for index, each in enumerate(owner.notify):
        url, when = (each, None) if isinstance(each, str) else (each.to or "", each.when)
        place = owner.place("notify", index)
        name = url if ENV.fullmatch(url) else f"{place.file}, notify {index + 1}"
        found.append(Recipient(name, url, frozenset(get_args(AlertKind) if when is None else when), place))
    return [recipient for recipient in found if recipient.url]


def recipients_for(files: ProjectFiles, plan: str) -> list[Recipient]:
    owners: list[ProjectSpec | PlanSpec] = [files.spec, *([files.plan(plan)] if plan in files.plan_files else [])]
    return [each for owner in owners for each in recipients_of(owner) or ()]


def mask_urls(recipients: list[Recipient], secrets: Secrets) -> None:
    """Steps inherit the environment, and may print it."""
    for each in recipients:
        for secret in (_expanded(each.url), *map(os.environ.get, ENV.findall(each.url))):
            secrets.add(secret if len(secret or "") >= 12 else None)


class Alerter:
    def __init__(
        self,
        repository: Repository,
        project: str,
        recipients: Callable[[str], list[Recipient]],
        url: str | None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        """`recipients` gives a plan's, with the project's."""
        self.repository, self.alerts = repository, Alerts(repository.store, project)
        self._recipients, self._url, self._clock = recipients, url, clock

    def add(
        self, topic: str, kind: AlertKind, plan: str, context: str | None, what: str, body: str, run: Run | None = None
    ) -> Alert | None:
        """None if it has been raised before. `what` follows the plan's name in the title."""
        project = self.alerts.project
        title = " ".join(f"{project}: {plan}{f' in {context}' if context else ''} {what}".split())
        instance, number = (run.instance_id, run.number) if run else (None, None)
        body = _CONTROL.sub("", body)
        alert = Alert(0, project, topic, kind, plan, context or None, instance, number, title, body, self._clock())
        by_url = {_expanded(each.url) or each.url: each.name for each in self._recipients(plan) if kind in each.kinds}
        return alert if self.alerts.add(alert, dict.fromkeys(by_url.values())) else None

    def add_for(self, run: Run) -> Alert | None:
        """For a run that has ended, and not `done`."""
        repository = self.repository
        if not (instance := repository.instance(run.instance_id)) or instance.abandoned_by:
            return None
        steps = repository.steps(run)
        failed = [
            each
            for each in steps
            if each.is_loader
            and each.state.status in ("error", "warning")
            and (each.state.error or each.state.return_code != OK)
        ]
        # The cause goes before what was cancelled because of it, and before what was ignored.
        failed.sort(key=lambda each: (each.state.status != "error", each.state.return_code in (CANCELLED, STOPPED)))
        kind, what = _ending(run)
        day = instance.day
        lines = [f"Instance {instance.id}, run {run.number}{f', for {day}' * bool(day)}, started by {run.started_by}."]
        if run.error and not any(each.state.error and each.state.error in run.error for each in failed):
            is_of_a_step = any(each.state.error for each in steps)  # a refusal is not, and quotes no data
            lines.append(_told(run.error, run.return_code) if is_of_a_step else _cut(run.error))
        lines += [f"{each.name}: {_told(each.state.error, each.state.return_code)}" for each in failed[:MAX_STEPS]]
        if len(failed) > MAX_STEPS:
            lines.append(f"And {plural(len(failed) - MAX_STEPS, 'more step')}.")
        if failed:
            lines.append(f"To read the errors: loadplan status {instance.id} --run {run.number}")
        if run.status == "error" and all(each.state.return_code not in SELF_EXPLAINED for each in failed):
            lines.append(
                f"To go on: {restart_command(instance, repository.tree(instance), steps, repository.marks(instance))}"
            )
        backfill = Backfills(repository.store, instance.project).that_ran(instance.id)
        if run.status == "error" and backfill and backfill.state in ("running", "error"):
            lines.append(f"Backfill {backfill.id}, up to {backfill.last}, continues once this date is loaded.")
        at = f" at {failed[0].name}" if failed and kind != "warning" else ""
        return self.add(topic_of(run), kind, instance.plan, instance.context, what + at, "\n".join(lines), run)

    def link(self, alert: Alert) -> str | None:
        if not alert.instance_id:
            return None
        base = _expanded(self._url or "") or ((watch := self.alerts.watch()) and watch.url)
        return f"{base.rstrip('/')}/instances/{alert.instance_id}/runs/{alert.run_number}" if base else None

    def _written(self, delivery: Delivery, alert: Alert) -> str | None:
        return next((each.url for each in self._recipients(alert.plan) if each.name == delivery.target), None)

    def knows_url(self, delivery: Delivery, alert: Alert) -> bool:
        return bool(_expanded(self._written(delivery, alert) or ""))

    def claim(self, delivery: Delivery, alert: Alert) -> Callable[[], str | None] | None:
        """What sends it, in any thread, and returns why that failed. None if another process has taken it."""
        written = self._written(delivery, alert)
        body = "\n".join(filter(None, (WITHHELD if alert.may_quote_data else _harmless(alert.body), self.link(alert))))

        # Apprise escapes a body for services that read HTML or Markdown, but not always a title.
        title = _harmless(alert.title).replace("<", "\u2039").replace(">", "\u203a").replace("](", "] (")

        def deliver() -> str | None:
            try:
                if written is None:
                    return "its entry under notify is gone"
                return send(expand_env(written), alert.kind, title, body)
            except UnsetEnvError as error:
                return f"the environment variable {error.name} is not set"

        return deliver if self.alerts.claim(delivery, self._clock() + CLAIM_SECONDS) else None

    def settle(self, delivery: Delivery, alert: Alert, problem: str | None) -> None:
        now = self._clock()
        again = now + min(2 * 2**delivery.tries, 900) if problem and now - alert.at < GIVE_UP_SECONDS else None
        self.alerts.end(replace(delivery, due=again, sent=None if problem else now, error=problem))


@contextmanager
def alerting(workspace: Workspace, run: Run, launch: Launch, tell: Callable[[str], None]) -> Iterator[None]:
    """Around a run, in its own process, so that its alert needs no server."""
    files, repository = workspace.files, workspace.repository
    recipients = recipients_for(files, launch.instance.plan)
    mask_urls(recipients, launch.secrets)
    try:
        yield
    finally:
        try:
            ended = repository.run(run.instance_id, run.number)
            if ended and ended.end and ended.status != "done":
                alerter = Alerter(repository, workspace.project, lambda _: recipients, files.spec.url)
                alerter.add_for(ended)
                _deliver(alerter, topic_of(ended), tell)
        except LoadplanError as error:  # the load's own result stands
            tell(f"No alert was sent: {error}")


def alert_now(
    workspace: Workspace, plan: str, add: Callable[[Alerter], Alert | None], tell: Callable[[str], None]
) -> None:
    """Raise one outside any run, and send it from this process."""
    recipients = recipients_for(workspace.files, plan)
    alerter = Alerter(workspace.repository, workspace.project, lambda _: recipients, workspace.files.spec.url)
    if alert := add(alerter):
        _deliver(alerter, alert.topic, tell)


def _deliver(alerter: Alerter, topic: str, tell: Callable[[str], None]) -> None:
    for delivery, alert in alerter.alerts.due(time.time(), topic):
        if deliver := alerter.claim(delivery, alert):
            alerter.settle(delivery, alert, problem := deliver())
            if problem:
                tell(f"The alert to {delivery.target} was not sent: {problem}. A running scheduler will try again.")


def _ending(run: Run) -> tuple[AlertKind, str]:
    if run.status == "warning":
        return "warning", "ended with a warning"
    if run.return_code == LOST:
        return "lost", "was lost"
    if (run.error or "").startswith(REFUSED):
        return "refused", "was refused"
    return "error", f"was stopped by {run.stopped_by}" if run.return_code == STOPPED else "failed"


def _expanded(text: str) -> str | None:
    with suppress(UnsetEnvError):
        return expand_env(text)
    return None


def _told(error: str | None, return_code: str | None) -> str:
    if not error:
        return return_code or ""
    code = "" if return_code in (None, OK, FAILED) else f" (return code {return_code})"
    return _cut(redacted_error(error, return_code)) + code


def _cut(text: str) -> str:
    return text if len(text) <= MAX_ERROR else f"{text[:MAX_ERROR]}..."


def _harmless(text: str) -> str:
    """Chat services act on @everyone and <!channel> even in plain text."""
    return _MENTION.sub("\\g<0>\u200b", _CONTROL.sub("", text))
