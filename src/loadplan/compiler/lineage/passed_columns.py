"""Follows looked-up columns through views and work tables, to the steps that test them."""

from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from typing import Generic, TypeVar, get_args

from loadplan.compiler.lineage.footprints import REPLACING_ROLES, Carried, Footprint, Role
from loadplan.compiler.lineage.names import Key
from loadplan.compiler.reach import walk
from loadplan.sql.lineage.uses import ColumnTest

M = TypeVar("M", bound=Hashable)
_TESTS = get_args(ColumnTest)
_STARTS_AFRESH = REPLACING_ROLES | {"create", "reset", "empty", "scratch"}


class PassedColumns(Generic[M]):
    """Columns are followed by name. A step is taken to pass each one on to all the work tables that it writes."""

    def __init__(
        self,
        footprints: Mapping[M, Footprint],
        roles: Mapping[M, Mapping[Key, Role]],
        writers: Mapping[Key, Mapping[M, Role]],
    ) -> None:
        self._footprints, self._roles, self._writers = footprints, roles, writers

    def are_tested(self, member: M, key: Key) -> bool:
        """Whether a step that stores its result tests a value that this one has looked up in the table."""
        return any(self._is_tested(member, each) for each in self._footprints[member].carried.get(key, ()))

    def _is_tested(self, member: M, carried: Carried) -> bool:
        counting = _TESTS[: _TESTS.index(carried.test) + 1]
        tables = [*filter(None, [carried.view]), *self._work_tables(member)]
        names = walk([carried.column], lambda name: self._footprints[member].aliases.get(name, ()))
        for table, name in walk([(table, name) for name in names for table in tables], self._passed_to):
            for column, test in self._tests.get(table, ()):
                is_meant = column == name if name else column not in carried.others
                if is_meant and test in counting:
                    return True
        return False

    def _passed_to(self, place: tuple[Key, str]) -> Iterator[tuple[Key, str]]:
        table, name = place
        for user in self._users.get(table, ()):
            yield from ((table, alias) for alias in self._footprints[user].aliases.get(name, ()))
            yield from ((other, name) for other in self._work_tables(user))

    def _work_tables(self, member: M) -> Iterator[Key]:
        """Those that it updates, or that hold the rows of only one run."""
        for key, role in self._roles[member].items():
            if role == "change" or not _STARTS_AFRESH.isdisjoint(self._writers[key].values()):
                yield key

    @cached_property
    def _users(self) -> dict[Key, list[M]]:
        users: dict[Key, list[M]] = {}
        for member, footprint in self._footprints.items():
            for key in (key for key, verbs in footprint.verbs.items() if "read" in verbs or "change" in verbs):
                users.setdefault(key, []).append(member)
        return users

    @cached_property
    def _tests(self) -> dict[Key, set[tuple[str, str]]]:
        tests: dict[Key, set[tuple[str, str]]] = {}
        for member in (member for member, roles in self._roles.items() if roles):
            for key, found in self._footprints[member].tested.items():
                tests.setdefault(key, set()).update(found)
        return tests
