"""Shell sessions. Variables arrive in the environment; the text is never rewritten."""

import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from loadplan.model.states import CANCELLED, FAILED, Outcome
from loadplan.scenarios.processes import Child, describe_exit, environment
from loadplan.scenarios.program import Program
from loadplan.scenarios.session import Session

STRICT_SHELL = ["bash", "-e", "-o", "pipefail"]
_OUR_PROGRAMS = Path(sys.executable).parent
_LONGEST_ARGUMENT = 30_000  # characters; Linux takes 128 kB


def run_shell(program: Program, session: Session) -> Outcome:
    start = session.output.total  # earlier tasks may have printed too
    try:
        with (
            _command(program, session) as command,
            closing(Child(command, session, _environment(program, session))) as child,
        ):
            try:
                with session.interruptible(child.end):
                    code = child.wait(session.output)
            finally:
                # What a failed script left running would go on beside its retry.
                if session.cancelled or child.process.returncode:
                    child.end()
                    child.process.wait()
    except OSError as error:
        return Outcome(FAILED, f"{program.place}: cannot start {error.filename or 'the script'}: {error.strerror}")
    if session.interrupted:  # whatever its code: a script may catch the signal and exit with 0, half done
        return Outcome(CANCELLED)
    if code == 0:
        return Outcome()
    return_code, words = describe_exit(code)
    last = session.output.since(start).rstrip().rpartition("\n")[2].strip()[-500:]
    return Outcome(return_code, f"{program.place}: the script {words}{f': {last}' if last else ''}")


def _environment(program: Program, session: Session) -> dict[str, str]:
    """A script finds `loadplan` even if its virtual environment is not activated."""
    found = environment(session.values)
    return found | {"LOADPLAN_CODE": program.root or "", "PATH": f"{found.get('PATH', os.defpath)}:{_OUR_PROGRAMS}"}


@contextmanager
def _command(program: Program, session: Session) -> Iterator[list[str]]:
    text, path = program.text, Path(program.path) if program.path else None
    interpreter = text[2:].partition("\n")[0].strip().split(maxsplit=1) if text.startswith("#!") else STRICT_SHELL
    if not path and interpreter is STRICT_SHELL and len(text) < _LONGEST_ARGUMENT:
        yield [*interpreter, "-c", text, str(program.place)]
    elif path and _holds(path, text):
        yield [*interpreter, str(path)]
    else:
        # What runs must be what was read and recorded, though the file has been edited since, or has Windows
        # line ends. The copy lies beside it, so that `dirname $0` still works.
        copy = (path.parent if path else session.host.folder) / f".loadplan-{os.urandom(6).hex()}.sh"
        copy.write_text(text, "utf-8")
        try:
            yield [*interpreter, str(copy)]
        finally:
            copy.unlink(missing_ok=True)


def _holds(path: Path, text: str) -> bool:
    with suppress(OSError):
        return path.read_bytes() == text.encode()
    return False
