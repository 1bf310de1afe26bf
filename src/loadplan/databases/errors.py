"""What a database's refusal means for the work."""

from loadplan.model.errors import LoadplanError


class DatabaseError(LoadplanError):
    def __init__(
        self,
        message: str,
        *,
        line: int = 0,
        conflict: bool = False,
        once: bool = False,
        lost: bool = False,
        needs_commit: bool = False,
        rejected: bool = False,
    ) -> None:
        super().__init__(message)
        self.line = line  # counts from 0 in the statement
        self.once = once  # the conflict is real only if it does not come again
        self.conflict = conflict  # it goes away once a rival transaction ends
        self.lost = lost  # the connection is gone
        self.needs_commit = needs_commit  # the statement might pass outside the transaction
        self.rejected = rejected  # the statement never began to run
