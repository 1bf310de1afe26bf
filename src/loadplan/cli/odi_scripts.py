"""The commands that bear the names of ODI's scripts."""

import sys
from contextlib import suppress
from functools import partial

from loadplan.cli.app import exit_with
from loadplan.cli.output import say
from loadplan.odi.invoking.scripts import run_script


def _say(line: str) -> None:
    with suppress(OSError):  # the exit code is the load's, whether or not anyone still reads
        say(line)


def _main(name: str) -> None:
    exit_with(lambda: run_script(name, sys.argv[1:], _say))


startloadplan = partial(_main, "startloadplan")
stoploadplan = partial(_main, "stoploadplan")
restartloadplan = partial(_main, "restartloadplan")
startscen = partial(_main, "startscen")
