"""A quick look at a plan's text for steps that may remove or mark a loader's input, or take a watermark from it.

It spares the other plans the reading of their lineage.
"""

import re
from collections.abc import Iterator
from functools import cache

from loadplan.model.tree import Step, Tree
from loadplan.model.variables import mentioned
from loadplan.scenarios.program import Program, Programs
from loadplan.sql.conditions import NAME_PART

_TABLE = rf"(?:{NAME_PART}\.)*+({NAME_PART})"
_EMPTIED = re.compile(
    rf"(?i)\b(?:delete\s+from\s+{_TABLE}(?!\s+(?:(?:as\s+)?\w+\s+)?(?:where|using)\b(?!\s+(?:true|1\s*=\s*1)\b))"
    rf"|(?:truncate(?:\s+table)?(?:\s+only)?|drop\s+table(?:\s+if\s+exists)?|replace\s+table)\s+{_TABLE})"
)
_CHANGED = re.compile(rf"(?i)\b(?:delete\s+from|(?<!\bdo )(?<!\bkey )update)\s+(?:only\s+)?(?!set\b){_TABLE}")
_MERGED = re.compile(rf"(?i)\bmerge\s+(?:into\s+)?{_TABLE}|\bdelete\s+[\w.`]+\s+from\s+{_TABLE}")
_READ = re.compile(rf"(?i)\b(?:(delete\s+)?from|join|using)\s+{_TABLE}")
_FILLED = re.compile(rf"(?i)\b(?:into|copy|(?:create|replace|temp|temporary)\s+table)\s+{_TABLE}")
_FILE_READ = re.compile(r"(?i)\bread_\w+\s*\(|\b(?:from|join|infile)\s+'")
# The highest value of a whole table, or of all its rows above a limit.
_HIGHEST = re.compile(
    rf"(?is)\bmax\s*\(\s*(?:{NAME_PART}\.)?({NAME_PART})\s*\)(?:(?!\bfrom\b)[^;]){{0,300}}\bfrom\s+{_TABLE}"
    r"(?:\s+(?:as\s+)?(?!where\b)\w+)?\s*(?:[);]|--|\Z|\bon\s+(?:conflict|duplicate)\b|\bwhere\s+(?:true\b|[\w.]+\s*>[^<;]*(?:;|\Z)))"
)


def highest_values(program: Program) -> Iterator[tuple[str, str]]:
    for part in program.walk():
        if part.script:
            yield from highest_values_in(part.text)


def highest_values_in(text: str) -> list[tuple[str, str]]:
    """The column and the table of each max() that a new row would raise."""
    return [(column, _bare(table)) for column, table in _HIGHEST.findall(text)] if "max" in text.lower() else []


def tables_read(text: str) -> set[str]:
    return {_bare(table) for deletes, table in _READ.findall(text) if not deletes}


def tables_filled(text: str) -> set[str]:
    return set(map(_bare, _FILLED.findall(text)))


def tables_emptied(text: str) -> set[str]:
    return {_bare(a or b) for a, b in _EMPTIED.findall(text)}


def tables_changed(text: str) -> set[str]:
    return {*map(_bare, _CHANGED.findall(text)), *(_bare(a or b) for a, b in _MERGED.findall(text))}


def _tables_taken(text: str) -> set[str]:
    """Those whose rows it may remove, mark or pass."""
    return {*tables_emptied(text), *tables_changed(text), *(each for _, each in highest_values_in(text))}


def _is_opaque(program: Program) -> bool:
    """Whether a routine, or a process with declared tables, may write what its text does not name."""
    return any(
        part.declares or (part.script and any(each.action == "opaque" for each in part.script.statements))
        for part in program.walk()
    )


def _may_follow_itself(program: Program) -> bool:
    """Whether it may commit a load, and take the loaded rows in a later transaction."""
    texts = []
    for part in (each for each in program.walk() if each.script or not each.parts):
        if not (script := part.script) or len(script.statements) < 2:
            texts.append(part.text)
        else:
            texts += (";".join(each.text for each in script.statements[u.start : u.stop]) for u in script.units())
    if len(texts) < 2 or program.bulk:
        return False
    filled: set[str] = set()
    read: set[str] = set()
    for text in texts:
        own = tables_filled(text)
        if filled and ((_tables_taken(text) - own) | (own & read)) - filled:
            return True
        filled |= own
        read |= tables_read(text)
    return _is_opaque(program)


def kept_by_refresh(tree: Tree, step: Step, name: str) -> set[str]:
    """The kept variables that get the value of this refresh, directly or by a `set`."""
    variables = tree.scopes[step.scope].variables
    if not any(variable.keep for variable in variables.values()):
        return set()
    setters = tree.root.walk() if variables[name].hand_on else step.walk()
    copies = {other for each in setters for other, template in each.set if name in mentioned(template or "")}
    return {each for each in {name, *copies} & variables.keys() if variables[each].keep}


def may_take_rows(programs: Programs) -> bool:
    """For a restart, whose programs leave out the loaders that have finished."""
    found = {*programs.steps.values(), *programs.refreshes.values()}
    return any(_is_opaque(program) or any(_tables_taken(part.text) for part in program.walk()) for program in found)


def may_have_followers(tree: Tree, programs: Programs) -> bool:
    steps = list(tree.root.walk())
    if any(step.after_readers or step.readers == "before" for step in steps):
        return True
    refreshed: set[str] = set()
    limits: set[str] = set()
    for step in steps:
        for name in step.refresh:
            if query := programs.refreshes.get((step.scope, name)):
                refreshed |= {table for _, table in highest_values(query)}
                limits |= tables_read(query.text)
                if programs.readers and kept_by_refresh(tree, step, name):
                    return True
    highest = {program: {table for _, table in highest_values(program)} for program in set(programs.steps.values())}
    if len(programs.steps) > 1 and (maxima := refreshed.union(*highest.values())):  # a watermark may come from a target
        parts = (part for program in highest for part in program.walk())
        if any(_bare(table) in maxima for part in parts for table in _FILLED.findall(part.text)):
            return True
    if any(map(_may_follow_itself, highest)):
        return True
    if all(len(step.children) < 2 or step.kind in ("graph", "parallel", "case") for step in steps):
        return False
    texts = {program: "\n;".join(part.text for part in program.walk()) for program in highest}
    filled = {table for text in texts.values() for table in tables_filled(text)}
    # Thousands of steps may call one module.
    read_by, filled_by, taken_by = cache(tables_read), cache(tables_filled), cache(_tables_taken)
    read: set[str] = set()
    has_read = has_read_files = False
    for phase in _phases(tree.root):
        found = [(step, programs.steps[step.name]) for step in phase.walk() if step.name in programs.steps]
        for step, program in found if has_read else ():
            if step.writes or _is_opaque(program) or not filled_by(texts[program]).isdisjoint(read | limits):
                return True
            if has_read_files and step.writes is None and _has_process(program):
                return True
            # A table that the plan does not fill may be read through a view.
            if any(table in read or table not in filled for table in taken_by(texts[program])):
                return True
        read.update(table for _, each in found for table in read_by(texts[each]))
        has_read_files = has_read_files or any(_may_read_files(step, each, texts[each]) for step, each in found)
        has_read = has_read or has_read_files or bool(read) or any(_is_opaque(each) for _, each in found)
    return False


def _may_read_files(step: Step, program: Program, text: str) -> bool:
    return bool(step.reads or any(part.touches for part in program.walk()) or _FILE_READ.search(text))


def _has_process(program: Program) -> bool:
    return any(part.language in ("shell", "python") for part in program.walk())


def _phases(step: Step) -> Iterator[Step]:
    """Leaves and graphs, in plan order. Inside a graph, `after_readers` tells the followers."""
    if step.is_leaf or step.kind == "graph":
        yield step
    else:
        for child in step.children:
            yield from _phases(child)


def _bare(name: str) -> str:
    return name.strip('"`').lower()
