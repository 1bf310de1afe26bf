"""Users, tokens and the audit trail."""

from datetime import datetime

from loadplan.model.roles import Role
from loadplan.operations.access.reports import AuditPage, NewToken, TokenReport, UserReport
from loadplan.operations.api.base import Base


class Access(Base):
    def users(self) -> list[UserReport]:
        """Those who may use the project's server, by name."""
        from loadplan.operations.access.users import listing

        with self._workspace() as workspace:
            return listing(workspace)

    def add_user(self, name: str, role: Role = "viewer", *, password: str | None = None) -> UserReport:
        """Add a user. One with no password gets in only by a token or a link."""
        from loadplan.operations.access.users import add

        with self._workspace() as workspace:
            return add(workspace, name, role, password)

    def change_user(self, name: str, *, role: Role | None = None, password: str | None = None) -> UserReport:
        """Change a user's role or password. A new password signs the user out of every browser."""
        from loadplan.operations.access.users import change

        with self._workspace() as workspace:
            return change(workspace, name, role, password)

    def remove_user(self, name: str) -> None:
        """Remove a user, with all tokens and browser sessions."""
        from loadplan.operations.access.users import remove

        with self._workspace() as workspace:
            remove(workspace, name)

    def tokens(self, user: str | None = None) -> list[TokenReport]:
        """The tokens of one user or of all, oldest first, without their secrets."""
        from loadplan.operations.access.users import tokens

        with self._workspace() as workspace:
            return tokens(workspace, user)

    def add_token(self, user: str, *, label: str = "", role: Role | None = None, days: float | None = None) -> NewToken:
        """Make a token, which is shown this once. `role` makes it weaker than its user, and it ends after `days`."""
        from loadplan.operations.access.users import add_token

        with self._workspace() as workspace:
            return add_token(workspace, user, label, role, days)

    def revoke_token(self, id: int, *, user: str | None = None) -> None:
        """End a token at once. With `user`, only if it is that user's."""
        from loadplan.operations.access.users import revoke_token

        with self._workspace() as workspace:
            revoke_token(workspace, id, user)

    def sign_in_link(self, user: str | None = None, *, url: str | None = None) -> str:
        """A link that signs a user in, once and within 15 minutes. Defaults: the first admin, the latest server."""
        from loadplan.operations.access.users import sign_in_link

        with self._workspace() as workspace:
            return sign_in_link(workspace, user, url)

    def audit(
        self,
        *,
        actor: str | None = None,
        action: str | None = None,
        plan: str | None = None,
        instance: int | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        after: int | None = None,
        limit: int = 50,
    ) -> AuditPage:
        """Who did what, newest first. `action` is an action's first words, such as "stop" or "user add"."""
        from loadplan.operations.access.users import audit_trail

        words = {"actor": actor, "action": action and action.lower(), "plan": plan}
        with self._workspace() as workspace:
            return audit_trail(workspace, words, instance, since, until, after, limit)
