"""What every witness provides."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from loadplan.model.touches import Touch
from loadplan.sql.statements import ROW_CHANGES, Statement

_UP_TO_VALUES = re.compile(r"(?is).{0,4000}?\bvalues\b")


def is_ours(name: str) -> bool:
    """Whether a table or schema is one for our receipts or for staging."""
    return name.startswith("_loadplan")


class Witness:
    """One script's. This one sees nothing, and serves where nobody asks or the database cannot tell."""

    def watch(self, sql: str, statement: Statement | None = None) -> AbstractContextManager[None]:
        """Run a statement inside the block. Without `statement`, the block is a mapping's work."""
        return nullcontext()

    def ignoring(self) -> AbstractContextManager[None]:
        """Around queries of our own, which are not the step's reads."""
        return nullcontext()

    def preview(self, sql: str) -> None:
        """Note what a mapping's statement will touch, if the database can tell without running it."""

    def touches(self) -> set[Touch]:
        """Since the last call. Call it before COMMIT, and after a statement that ran outside a transaction."""
        return set()

    def begin(self) -> None:
        """A transaction has begun."""

    def forget(self) -> None:
        """The transaction was rolled back."""


NO_WITNESS = Witness()


class PlanWitness(Witness):
    """For a database that shows a statement's plan. It sees what may be touched, whatever the rows are."""

    def __init__(self, is_dynamic: bool) -> None:
        self._is_dynamic = is_dynamic
        self._found: set[Touch] = set()
        self._last: object = None

    @abstractmethod
    def planned(self, sql: str) -> set[Touch] | None:
        """None if there is no plan to be had."""

    def unplanned(self) -> AbstractContextManager[None]:
        """Around a statement that has no plan."""
        return nullcontext()

    def _plan(self, sql: str, statement: Statement | None) -> bool:
        """Returns whether there is no more to learn of the statement."""
        if not sql or (statement and not self._may_touch(statement)):
            return True
        if (identity := self._identity(sql, statement)) == self._last:
            return True
        if (found := self.planned(sql)) is None:
            return False
        if statement and statement.action == "create_as":
            found |= {Touch(touch.table, "append") for touch in found if touch.access == "create"}
        self._found |= found
        self._last = identity
        return True

    def _may_touch(self, statement: Statement) -> bool:
        if statement.action == "define":
            return self._is_dynamic and statement.matches(r"(?:CREATE|DROP|ALTER) (?:OR REPLACE )?(?:TABLE|VIEW)")
        # A PRAGMA takes effect as soon as it is planned.
        return statement.action in (*ROW_CHANGES, "read") and not statement.matches("PRAGMA|EXPLAIN|SHOW|DESCRIBE")

    def _identity(self, sql: str, statement: Statement | None) -> object:
        """A dump's inserts, and a statement that is fed rows, differ only in their constants."""
        if not statement:
            return sql
        is_plain = statement.action == "insert" and not re.search(r"\b(?:SELECT|FROM|IN)\b", statement.outline)
        if is_plain and (head := _UP_TO_VALUES.match(sql)):
            return head[0]
        return sql if self._is_dynamic else statement.text

    def preview(self, sql: str) -> None:
        self._plan(sql, None)

    @contextmanager
    def watch(self, sql: str, statement: Statement | None = None) -> Iterator[None]:
        with nullcontext() if self._plan(sql, statement) else self.unplanned():
            yield
        if statement and statement.action in ("define", "create_as", "setting"):  # names may now mean other tables
            self._last = None

    def touches(self) -> set[Touch]:
        found, self._found = self._found, set()
        return found

    def forget(self) -> None:
        self._found, self._last = set(), None
