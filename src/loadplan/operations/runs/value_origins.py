"""Where a variable that has no kept value may have left one: under an earlier name, file, context or project."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from loadplan.model.project import PROJECT_FILE, ProjectFiles
from loadplan.model.specs import PlanSpec, ProjectSpec, VariableSpec
from loadplan.operations.runs.value_marks import ValueMark
from loadplan.operations.runs.watermarks import KeptUse
from loadplan.repository.kept_values import KeptValues, StoredValue, Tracking, ValueKey


class Origin(Struct, frozen=True):
    key: ValueKey
    stored: StoredValue | None
    tracking: Tracking
    is_in_repository: bool  # if not, only a database has it
    is_orphan: bool  # no file declares it any more

    @property
    def at(self) -> float:
        return self.stored.at if self.stored else 0

    def can_move_to(self, key: ValueKey) -> bool:
        """A project's variable may have been shared, so each of its plans gets a copy."""
        is_split = self.key.home == PROJECT_FILE and key.home != PROJECT_FILE
        return self.is_in_repository and self.is_orphan and self.key.project == key.project and not is_split


def declared_variables(files: ProjectFiles) -> dict[tuple[str, str], VariableSpec]:
    """Those with `keep`, by their file and name."""
    quiet = files.again()  # the mistakes of other plans hold nothing up
    owners: list[ProjectSpec | PlanSpec] = [quiet.spec, *map(quiet.plan, quiet.plan_files)]
    return {(spec.place().file, name): spec for each in owners for name, spec in each.variables.items() if spec.keep}


class Origins:
    def __init__(self, kept: KeptValues, files: ProjectFiles, project: str, in_use: Collection[ValueKey]) -> None:
        self._files, self._project, self._in_use = files, project, in_use
        self.values, self.tracking = kept.values(), kept.all_tracking()

    def of(self, key: ValueKey, use: KeptUse, marks: Iterable[ValueMark], addresses: Collection[str]) -> list[Origin]:
        """Newest first. `marks` are those of its databases."""
        found = [
            Origin(other, stored, tracking, is_in_repository, self._is_orphan(other))
            for other, stored, tracking, is_in_repository in self._others(key, marks, addresses)
            if (stored or tracking.loading) and _may_be_related(key, use, other, tracking)
        ]
        found += self._in_other_contexts(key, use, addresses)
        return sorted((each for each in found if _is_related(key, use, each)), key=lambda each: -each.at)

    def _in_other_contexts(self, key: ValueKey, use: KeptUse, addresses: Collection[str]) -> Iterator[Origin]:
        """A context has values of its own, but one that runs the same code in the same database loads the same rows."""
        for other, tracking in self.tracking.items():
            is_sibling = other != key and replace(other, context=key.context) == key and not self._is_orphan(other)
            is_here = any(each.is_marked and each.address in addresses for each in tracking.placements.values())
            if is_sibling and is_here and has_same_code(use, tracking) and other in self.values:
                yield Origin(other, self.values[other], tracking, is_in_repository=True, is_orphan=False)

    def newer_than(self, key: ValueKey, use: KeptUse, stored: StoredValue) -> list[Origin]:
        """Those that went on with its work after it had stored this value."""
        found = [
            Origin(other, value, tracking, True, True)
            for other, value, tracking, _ in self._others(key, (), ())
            if value and value.at > stored.at and (key in tracking.former or has_same_code(use, tracking))
        ]
        return sorted((each for each in found if self._is_orphan(each.key)), key=lambda each: -each.at)

    def _others(
        self, key: ValueKey, marks: Iterable[ValueMark], addresses: Collection[str]
    ) -> Iterator[tuple[ValueKey, StoredValue | None, Tracking, bool]]:
        contexts = {"", *self._files.spec.contexts} - {key.context}  # these have values of their own
        known = set()
        for other in sorted(self.values.keys() | self.tracking.keys()):
            tracking = self.tracking.get(other) or Tracking()
            if other.project == key.project:
                is_near = True
            elif tracking.placements:
                is_near = any(each.address in addresses for each in tracking.placements.values())
            else:
                is_near = (other.home, other.name) == (key.home, key.name)
            if is_near and other.db == key.db:
                known.add(tracking.series)
                if other != key and other.context not in contexts:
                    yield other, self.values.get(other), tracking, True
        for mark in {mark.series: mark for mark in marks}.values():
            if mark.series not in known and mark.context not in contexts:
                yield mark.key(key.db), stored_in(mark), tracking_in(mark), False

    def _is_orphan(self, key: ValueKey) -> bool:
        if key.project != self._project or key in self._in_use:
            return False
        return (key.home, key.name) not in self._declared or key.context not in ("", *self._files.spec.contexts)

    @cached_property
    def _declared(self) -> Mapping[tuple[str, str], VariableSpec]:
        return declared_variables(self._files)


def stored_in(mark: ValueMark) -> StoredValue | None:
    return None if mark.at is None else StoredValue(mark.value, 0, mark.at)


def tracking_in(mark: ValueMark) -> Tracking:
    return Tracking(mark.series, mark.serial, loading=mark.loading, code=mark.code, tables=mark.tables)


def has_same_code(use: KeptUse, tracking: Tracking) -> bool:
    return bool(use.code) and use.code == tracking.code


def _share_tables(use: KeptUse, tracking: Tracking) -> bool | None:
    """None if that is unknown."""
    return not set(use.tables).isdisjoint(tracking.tables) if use.tables and tracking.tables else None


def _may_be_related(key: ValueKey, use: KeptUse, other: ValueKey, tracking: Tracking) -> bool:
    """Without reading all plans."""
    return has_same_code(use, tracking) or other.name == key.name or _share_tables(use, tracking) is not False


def _is_related(key: ValueKey, use: KeptUse, origin: Origin) -> bool:
    other, shares = origin.key, _share_tables(use, origin.tracking)
    if origin.is_orphan or other == key or has_same_code(use, origin.tracking):
        return True
    if other.project != key.project:
        return other.name == key.name and (shares or (shares is None and other.home == key.home))
    return other.name == key.name and other.home == PROJECT_FILE and shares is not False  # which a plan's now hides
