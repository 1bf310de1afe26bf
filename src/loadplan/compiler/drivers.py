"""A driver script lists what a load runs. Asks about the scripts that a pattern would run against that list."""

import re
from collections.abc import Collection, Iterator
from os.path import normpath
from pathlib import PurePath
from shlex import quote
from typing import NamedTuple

from loadplan.compiler.includes import Includes
from loadplan.compiler.order import Order
from loadplan.compiler.selectors import Member
from loadplan.model.errors import Mistakes

_INCLUDE = re.compile(r"""(?i)(?:(?:\\i\w*|\\\.|\.read|\bsource|:r|\bstart)[ \t]+|(@))(?:['"](.+?)['"]|([\w./-]+))""")


class _Unlisted(NamedTuple):
    driver: Member
    script: Member
    rival: Member | None  # another driver, which does include the script
    cause: str


class Drivers:
    def __init__(self, includes: Includes, order: Order, listed: Collection[Member], named: Collection[Member]) -> None:
        """`listed` are the graph's members, with those that includes leave out."""
        self._includes, self._tables, self._declared = includes, order.tables, order.declared
        including = {each: found for each, found in includes.scripts.items() if each in listed}
        self._owners = {script: driver for driver, found in including.items() for script in found}
        self._scripts = {each: found for each, found in including.items() if each not in self._owners}
        self._owners |= {script: driver for driver, found in self._scripts.items() for script in found}
        self._named = {*named}
        self._wanted = {*named, *(other for each in listed for other in order.declared[each])}
        self._unlisted = [each for driver in self._scripts for each in self._find(driver, listed)]

    def unwanted(self, selected: Collection[Member]) -> set[Member]:
        """Those that a selection leaves out as its driver does. The run is complete without them."""
        found = (each for each in self._unlisted if self._is_running(each.driver, selected))
        return {member for each in found for member in (each.script, each.rival) if member and member not in selected}

    def check(self, running: Collection[Member], excluded: Collection[Member], mistakes: Mistakes) -> None:
        has_order = not mistakes.found
        for driver, script, rival, cause in self._unlisted:
            runners = {script, *self._includes.run_by.get(script, ())}
            if driver in excluded or not self._is_running(driver, running) or runners.isdisjoint(running):
                continue
            choices = [f"To run only {driver.name}: --select {quote(driver.name)}"]
            if not rival and mistakes.is_new("unlisted", script):
                choices += [
                    f"If it is no part of the load, move it away or exclude it: --exclude {quote(script.name)}",
                    f"If it is, include it in {driver.place.file}, or give it 'needs' ([] for none).",
                ]
                mistakes.add(script.place, "\n  ".join([f"{cause}. Choose one:", *choices]))
            elif rival and has_order and mistakes.is_new("drivers", frozenset((driver, rival))):
                choices += [
                    f"To run only {rival.name}: --select {quote(rival.name)}",
                    "To run both, name the earlier one in the 'needs' of the later one.",
                ]
                problem = f"{driver.name} and {rival.name} may be alternatives: {cause}. Choose one:"
                mistakes.add(rival.place, "\n  ".join([problem, *choices]))

    def _is_running(self, driver: Member, running: Collection[Member]) -> bool:
        """Also if another driver runs its scripts, unless that one was asked for by name."""
        scripts = self._includes.sequences.get(driver, [])
        others = {other for each in scripts for other in self._includes.run_by.get(each, ())} - self._named
        return any(each in running for each in (driver, *scripts, *others))

    def _find(self, driver: Member, listed: Collection[Member]) -> Iterator[_Unlisted]:
        own, roles, file = {driver, *self._scripts[driver]}, self._tables.roles, driver.place.file
        mentioned = self._mentioned(driver)
        is_driver = self._includes.is_driver(driver)
        if not is_driver and mentioned <= own:
            return
        # A driver that only creates tables says nothing about who fills them.
        written = {key for each in own for key, role in roles.get(each, {}).items() if role not in ("ensure", "create")}
        read = {key for key, readers in self._tables.readers.items() if not own.isdisjoint(readers)}
        for script in (each for each in listed if is_driver or each in mentioned):
            rival = self._owners.get(script, script if script in self._scripts else None)
            if rival and not self._includes.is_driver(rival):
                rival = None
            changed = [key for key, role in roles.get(script, {}).items() if role != "ensure"]
            is_beside = not rival and PurePath(script.place.file).is_relative_to(PurePath(file).parent)
            shared = [key for key in changed if key in written or (is_beside and key in read)]
            if script in own or self._is_confirmed(driver, script, rival):
                continue
            if script in mentioned and script not in self._owners:
                yield _Unlisted(driver, script, None, f"{file} has switched off its include of {script.name}")
            elif shared and is_driver and (rival or script not in self._owners):
                cause = f"{script.name} writes {shared[0]}, which {file} uses without including {script.name}"
                yield _Unlisted(driver, script, rival, cause)
        for rival, script in self._includes.other_settings(driver):
            if rival in self._scripts:
                yield _Unlisted(driver, script, rival, f"they run {script.name} with different settings")

    def _is_confirmed(self, driver: Member, script: Member, rival: Member | None) -> bool:
        if not rival:
            return script in self._wanted or script.needs is not None
        are_ordered = driver in self._declared[rival] or rival in self._declared[driver]
        return are_ordered or {driver, rival} <= self._wanted

    def _mentioned(self, driver: Member) -> set[Member]:
        """All that its text would include, also from comments."""
        files = (
            normpath(folder / ((quoted or bare) + (".sql" if at and not PurePath(quoted or bare).suffix else "")))
            for file, text in self._includes.texts[driver].items()
            for at, quoted, bare in _INCLUDE.findall(text)
            for folder in PurePath(file).parents
        )
        return {self._includes.files[file] for file in files if file in self._includes.files}
