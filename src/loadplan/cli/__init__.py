"""The command line: parse, call an operation, present."""

from loadplan.cli.app import main

__all__ = ["main"]
