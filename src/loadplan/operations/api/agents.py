"""Listing and testing agents."""

from loadplan.operations.api.base import Base


class Agents(Base):
    pass
