"""The Python API. The command line and the HTTP API are thin layers over it."""

import os

from loadplan.databases.folder import absolute
from loadplan.operations.api.access import Access
from loadplan.operations.api.agents import Agents
from loadplan.operations.api.backfills import Backfills
from loadplan.operations.api.checking import Checking
from loadplan.operations.api.designing import Designing
from loadplan.operations.api.history import History
from loadplan.operations.api.monitoring import Monitoring
from loadplan.operations.api.running import Running
from loadplan.operations.api.scheduling import Scheduling
from loadplan.operations.api.variables import KeptVariables
from loadplan.operations.api.versions import Versioning


class Project(
    Checking, Running, KeptVariables, History, Monitoring, Scheduling, Backfills, Agents, Versioning, Designing, Access
):
    """A project's folder. Every call reads its files as they are then.

    A call raises InvalidError for a wrong call or an invalid project, and RefusedError where the state of the loads
    does not allow it; in both cases nothing has run. A run that fails raises nothing: see its report's `status`.
    """

    @classmethod
    def init(cls, folder: str | os.PathLike[str] = ".", example: str = "starter") -> "Project":
        """Write a new project."""
        from loadplan.operations.scaffold import init

        init(absolute(folder).resolve(), example)
        return cls(folder)
