"""The command line, called in this process."""

import shlex
import traceback
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import StringIO

import click

from loadplan.cli import app
from loadplan.model.errors import LoadplanError

DONE, FAILED, INVALID, REFUSED = range(4)


class ViolationError(AssertionError):
    """The product has broken a promise. `kind` is doubled, lost, dead end, bad suggestion or traceback."""

    def __init__(self, kind, detail):
        super().__init__(f"{kind}: {detail}")
        self.kind = kind


@dataclass
class Reply:
    code: int
    text: str

    def suggestions(self):
        """The commands on lines of their own, split as a shell would split them."""
        lines = (line for line in self.text.splitlines() if line.startswith("  loadplan "))
        return [shlex.split(line, comments=True)[1:] for line in lines]


def call(words):
    output = StringIO()
    with redirect_stdout(output), redirect_stderr(output):
        try:
            code = app.loadplan.main(words, prog_name="loadplan", standalone_mode=False)
        except (LoadplanError, click.ClickException) as error:
            code = app._explain(error)
        except Exception as error:
            raise ViolationError("traceback", f"{shlex.join(words)}\n{traceback.format_exc()}") from error
    return Reply(code or DONE, output.getvalue())
