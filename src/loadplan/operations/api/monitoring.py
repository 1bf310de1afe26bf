"""What the console shows of many runs at once."""

from loadplan.operations.api.base import Base


class Monitoring(Base):
    pass
