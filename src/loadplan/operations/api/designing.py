"""Editing the project's files."""

from loadplan.operations.api.base import Base


class Designing(Base):
    pass
