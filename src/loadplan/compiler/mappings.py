"""Reads a mapping into a program."""

from typing import TYPE_CHECKING

from loadplan.model.mappings import MappingSpec
from loadplan.model.tree import Scope, Step
from loadplan.scenarios.program import Program

if TYPE_CHECKING:
    from loadplan.compiler.programs import ProgramReader


def read_mapping(reader: "ProgramReader", spec: MappingSpec, step: Step, scope: Scope, text: str) -> Program | None:
    reader.mistakes.add(spec.place(), "a mapping needs 'from:' and 'into:'.")
    return None
