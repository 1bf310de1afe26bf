"""Hands alerts to Apprise, in a process of its own.

There a URL cannot reach our logs through a library's, a service that hangs can be cut off, and a server is spared
Apprise's memory. URLs go through a pipe, where no `ps` shows them.
"""

import json
import re
import subprocess
import sys
from typing import Any

from loadplan.model.specs import AlertKind
from loadplan.scenarios.processes import python_command

SEND_SECONDS = 30
NOT_A_URL = "this is not a URL that Apprise can send to"


def send(url: str, kind: AlertKind, title: str, body: str) -> str | None:
    """Returns why it failed, in words that hold nothing of the URL."""
    grade = "warning" if kind in ("warning", "late", "missed") else "failure"
    try:
        problem: str | None = _ask([url], {"title": title, "body": body, "notify_type": grade})[0]
    except subprocess.TimeoutExpired:
        return f"there was no answer within {SEND_SECONDS}s"
    except (OSError, subprocess.CalledProcessError):
        return "the process that sends it failed"
    return problem


def unusable(urls: list[str]) -> list[str]:
    """Nothing is sent."""
    return [url for url, problem in zip(urls, _ask(urls, None), strict=True) if problem] if urls else []


def _ask(urls: list[str], message: dict[str, str] | None) -> Any:
    request = json.dumps([urls, message]).encode()
    # In its own session, so that a Ctrl-C for the server does not cut a delivery short.
    ended = subprocess.run(
        python_command(__name__),
        input=request,
        capture_output=True,
        timeout=SEND_SECONDS,
        check=True,
        start_new_session=True,
    )
    return json.loads(ended.stdout.splitlines()[-1])


def serve() -> None:
    import apprise

    def attempt(url: str) -> str | None:
        services = apprise.Apprise()
        if not services.add(url):
            return NOT_A_URL
        with apprise.LogCapture() as log:  # type: ignore[no-untyped-call]
            # As text, it is escaped for the services that take HTML or Markdown.
            if not message or services.notify(**message, body_format="text", interpret_escapes=False):
                return None
            status = re.search(r"error=([1-5][0-9][0-9])\b", log.getvalue())
        return f"the service answered with status {status[1]}" if status else "the service was not reached, or declined"

    urls, message = json.load(sys.stdin)
    print("\n" + json.dumps(list(map(attempt, urls))))
