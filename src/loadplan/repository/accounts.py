"""The repository's verbs for a project's users, their credentials and its audit trail."""

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict

from loadplan.model.roles import Role
from loadplan.repository.scoped import Scoped

CredentialKind = Literal["token", "session", "link"]


class User(Struct):
    name: str
    role: Role
    password: str | None  # its hash
    added_at: float


class Credential(Struct):
    id: int
    user: str
    kind: CredentialKind
    label: str
    role: Role | None
    added_at: float
    expires_at: float | None


class Accounts(Scoped):
    """Changes are made inside the caller's transaction, together with their entry in the audit trail."""

    def users(self, name: str | None = None) -> list[User]:
        return [User(*row) for row in self._rows("users", name=name)]

    def user(self, name: str) -> User | None:
        return next(iter(self.users(name)), None)

    def save(self, user: User) -> None:
        self._change("save_user", **asdict(user))

    def remove(self, name: str) -> None:
        self._change("drop_user", name=name)

    def add_credential(self, credential: Credential, digest: str) -> None:
        """Gives it its id."""
        self._change("drop_expired_sign_ins", now=credential.added_at)
        credential.id = self._rows("add_credential", **asdict(credential), digest=digest)[0][0]

    def credentials(self) -> list[Credential]:
        return [Credential(*row) for row in self._rows("credentials")]

    def credential(self, kind: CredentialKind, digest: str, now: float) -> Credential | None:
        """None if it has expired."""
        rows = self._rows("credential_if_live", kind=kind, digest=digest, now=now)
        return Credential(*rows[0]) if rows else None

    def revoke(self, number: int) -> None:
        self._change("drop_credential", id=number)

    def revoke_all(self, user: str, kind: CredentialKind) -> None:
        self._change("drop_sign_ins", user=user, kind=kind)

    def audit_trail(self, **filters: str | float) -> list[tuple[Any, ...]]:
        """Newest first."""
        return self._rows("audit_trail", **filters)
