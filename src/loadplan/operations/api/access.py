"""Users, tokens and the audit trail."""

from loadplan.operations.api.base import Base


class Access(Base):
    pass
