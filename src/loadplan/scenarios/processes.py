"""Child processes that can be ended whole, with all that they started."""

import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import IO, Any

from loadplan.model.parent_runs import PARENT_RUNS, parent_owners
from loadplan.model.values import Values
from loadplan.scenarios.output import Output
from loadplan.scenarios.session import Session

# Every child inherits this mark, so it is found even after it has left its process group or its runner has died.
MARK = "LOADPLAN_PROCESS"
GRACE_SECONDS = 3
_serial = count(1)


class Child:
    """A process in a group of its own, whose output comes back through a pipe."""

    def __init__(self, command: Sequence[str], session: Session, env: Mapping[str, str], **streams: Any) -> None:
        self.mark = f"{session.host.owner}/{next(_serial)}/"
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, **streams}
        env = {**env, MARK: self.mark, PARENT_RUNS: " ".join((*parent_owners(), session.host.run_owner))}
        self.process = subprocess.Popen(command, cwd=session.host.folder, env=env, start_new_session=True, **streams)
        pipe: IO[bytes] = self.process.stderr or self.process.stdout  # type: ignore[assignment]
        self.pipe = pipe
        os.set_blocking(pipe.fileno(), False)

    def read_into(self, output: Output, most: int = 1) -> bool:
        """Move what is waiting in the pipe, in at most that many reads. False once all writers have closed it."""
        with suppress(BlockingIOError):
            for _ in range(most):
                if not (data := os.read(self.pipe.fileno(), 1 << 16)):
                    return False
                output.write_bytes(data)
        return True

    def wait(self, output: Output) -> int:
        """Until the process itself exits: one that it left behind may hold the pipe for much longer."""
        poller = select.poll()
        poller.register(self.pipe, select.POLLIN)
        while self.process.poll() is None:
            if poller.poll(100) and not self.read_into(output):
                self.process.wait()
        self.drain(output)
        return self.process.returncode

    def drain(self, output: Output) -> None:
        self.read_into(output, most=32)  # more than a pipe holds, but an end to a chatty leftover

    def end(self) -> None:
        end_processes(self.mark, self.process.pid)

    def close(self) -> None:
        self.pipe.close()


def python_command(module: str) -> list[str]:
    """Runs the module's `serve`, from this very copy of the package. -P: the project must not shadow our imports."""
    packages = str(Path(__file__).parents[2])
    return [
        sys.executable,
        "-P",
        "-u",
        "-c",
        f"import sys; sys.path.append({packages!r}); from {module} import serve; serve()",
    ]


def environment(values: Values) -> dict[str, str]:
    return {**os.environ, **{name: value or "" for name, value in values.items()}}


def describe_exit(code: int) -> tuple[str, str]:
    """The return code and its words. Death by a signal is 128 plus its number, as shells have it."""
    if code >= 0:
        return str(code), f"exited with code {code}"
    return str(128 - code), f"was killed by signal {-code} ({signal.strsignal(-code)})"


def end_processes(mark: str, group: int | None = None) -> None:
    """Ask the marked processes to end, kill those that do not, and return once all are gone."""
    deadline = time.monotonic() + GRACE_SECONDS
    groups, asked = {group} if group else set(), set()
    while living := list(_find(mark, groups)):
        for pid in living:
            with suppress(ProcessLookupError, PermissionError):
                if time.monotonic() > deadline:
                    os.kill(pid, signal.SIGKILL)
                elif pid not in asked:
                    asked.add(pid)
                    os.kill(pid, signal.SIGTERM)
        time.sleep(0.02)


def _find(mark: str, groups: set[int]) -> Iterator[int]:
    import psutil

    own = os.getpgrp()
    for process in psutil.process_iter():
        with suppress(psutil.Error, ProcessLookupError, PermissionError):
            group = os.getpgid(process.pid)
            if group == own or process.status() == psutil.STATUS_ZOMBIE:
                continue
            if group in groups or process.environ().get(MARK, "").startswith(mark):
                groups.add(group)
                os.kill(process.pid, 0)  # one that we may not signal could never be waited out
                yield process.pid
