"""The repository's verbs for a project's users, their credentials and its audit trail."""

from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict

from loadplan.model.roles import Role
from loadplan.repository.store import Store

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


class Accounts:
    """Changes are made inside the caller's transaction, together with their entry in the audit trail."""

    def __init__(self, store: Store, project: str) -> None:
        self.store, self._key = store, {"project": project}

    def users(self, name: str | None = None) -> list[User]:
        return [User(*row) for row in self.store.rows("users", self._key | {"name": name})]

    def user(self, name: str) -> User | None:
        return next(iter(self.users(name)), None)

    def save(self, user: User) -> None:
        self.store.change("save_user", self._key | asdict(user))

    def remove(self, name: str) -> None:
        self.store.change("drop_user", self._key | {"name": name})

    def add_credential(self, credential: Credential, digest: str) -> None:
        """Gives it its id."""
        self.store.change("drop_expired_sign_ins", {"now": credential.added_at})
        credential.id = self.store.rows("add_credential", self._key | asdict(credential) | {"digest": digest})[0][0]

    def credentials(self) -> list[Credential]:
        return [Credential(*row) for row in self.store.rows("credentials", self._key)]

    def credential(self, kind: CredentialKind, digest: str, now: float) -> Credential | None:
        """None if it has expired."""
        rows = self.store.rows("credential_if_live", {**self._key, "kind": kind, "digest": digest, "now": now})
        return Credential(*rows[0]) if rows else None

    def revoke(self, number: int) -> None:
        self.store.change("drop_credential", {**self._key, "id": number})

    def revoke_all(self, user: str, kind: CredentialKind) -> None:
        self.store.change("drop_sign_ins", self._key | {"user": user, "kind": kind})

    def audit_trail(self, **filters: str | float) -> list[tuple[Any, ...]]:
        """Newest first."""
        return self.store.rows("audit_trail", {**self._key, **filters})
