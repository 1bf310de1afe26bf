"""Which loaders may run again for a date, and which change the rows of later dates. Doubt counts against them."""

import re
from collections.abc import Iterator

from loadplan.compiler.lineage.names import Key
from loadplan.operations.runs.dated_steps import DatedSteps
from loadplan.operations.runs.workloads import Loader, Workload
from loadplan.sql.conditions import deletes_in, without_comments

_ECHO = re.compile(r"\s*echo\b[^\n;&|<>`(]*\s*")
_UPDATE = re.compile(r"(?<!do )(?<!key )(?<!then )(?<!for )\bupdate\b")
_UPSERT = re.compile(r"\bon conflict\b|\bon duplicate key\b|\b(?:merge|replace|ignore) into\b")
_MATCHED_BY = re.compile(
    r"\bon conflict\b([^;]*?)\bdo update\b|\bmerge into\b[^;]*\bon\b([^;]*?)\bwhen matched\b"
    r"|\breplace into\b|\bon duplicate key\b"
)


def only_prints(loader: Loader) -> bool:
    return loader.effect.is_unseen and bool(_ECHO.fullmatch(loader.text))


def selects_one(loader: Loader, name: str) -> bool:
    """Whether another value of the variable gives it other rows, and none of the same."""
    code, value = _code(loader), re.escape(f"${{{name.lower()}}}")
    is_equality = len(re.findall(rf"(?<![<>!])= ?'?{value}", code)) == len(re.findall(value, code)) > 0
    return is_equality and name in loader.selects_by and not re.search(r"\bor\b", code)


class Repetition:
    def __init__(self, plan: Workload) -> None:
        self._steps = DatedSteps(plan)
        self._walk = [each for each in self._steps.walk() if each[0].name in plan.open_steps]

    def unsafe(self) -> set[Loader]:
        """Those whose second run for a date could double rows, or lose some."""
        found, emptied = set(), set(self._steps.staging)
        for loader, chain, _ in self._walk:
            effect, code = loader.effect, _code(loader)
            if effect.is_unseen or loader.step.writes:
                found |= set() if only_prints(loader) else {loader}
                continue
            if any(self._is_dated(each, chain) or self._is_staged(each, loader) for each in deletes_in(code)):
                emptied |= effect.deletes - effect.purges
            kept = effect.writes - effect.clears - self._steps.staging
            # The date only labels today's rows, which must not take the place of those that it had then.
            is_snapshot = self._uses_date(chain) and not any(each.selects_by & self._steps.dates for each in chain)
            changes_rows = _UPDATE.search(code) or (kept - effect.appends and not _UPSERT.search(code))
            has_risk = kept and (changes_rows or (is_snapshot and effect.sources))
            if has_risk or effect.repeats - emptied or self._steps.moves_on(loader):
                found.add(loader)
        return found

    def overwrites(self) -> Iterator[tuple[Loader, Key]]:
        """Those that leave a table as it was at their date. A mapping that merges checks that itself."""
        for at, (loader, chain, _) in enumerate(self._walk):
            effect, code = loader.effect, _code(loader)
            if not self._uses_date(chain) or loader.step.writes or effect.is_unseen:
                continue
            later = [each.effect for each, _, _ in self._walk[at + 1 :] if not only_prints(each)]
            tables = {
                table
                for table in (effect.writes & self._steps.staging) - effect.clears - effect.sources
                if table.database and not any(each.is_unseen or table in each.sources for each in later)
            }
            if not all(self._is_one_period(each, chain) for each in deletes_in(code)):
                tables |= (effect.deletes - effect.purges - self._steps.staging) & self._steps.filled
            if not all(self._is_one_period(" ".join(each), chain) for each in _MATCHED_BY.findall(code)):
                tables |= effect.upserts - self._steps.staging
            yield from ((loader, table) for table in sorted(tables))

    def _uses_date(self, chain: list[Loader]) -> bool:
        return any(each.reads & self._steps.dates for each in chain)

    def _is_dated(self, condition: str, chain: list[Loader]) -> bool:
        """Whether it names the date, or a column that the chain compares with the date or fills with it."""
        dates = "|".join(re.escape(name.lower()) for name in self._steps.dates)
        pattern = rf"(\w+)\W? ?= ?(?:\w+\()?'?\$\{{(?:{dates})\}}|\$\{{(?:{dates})\}}'? as (\w+)"
        columns = {left or alias for each in chain for left, alias in re.findall(pattern, _code(each))}
        return bool(re.search(rf"\b(?:{'|'.join((dates, *columns))})\b", condition))

    def _is_one_period(self, condition: str, chain: list[Loader]) -> bool:
        return self._is_dated(condition, chain) and (">" not in condition or "<" in condition)

    def _is_staged(self, condition: str, loader: Loader) -> bool:
        """Whether it goes by the rows that the run has staged."""
        return any(table.name in re.findall(r"\w+", condition) for table in loader.effect.sources & self._steps.staging)


def _code(loader: Loader) -> str:
    return " ".join(without_comments(loader.text).lower().split())
