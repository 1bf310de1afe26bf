"""The operations of ODI's web service, OdiInvoke. Its XML and its WSDL follow from these, field by field."""

import re
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct, field

PATH = "/oraclediagent/OdiInvoke"
MOST_ASKED = 1000
Long = Annotated[int, Meta(ge=0, lt=2**53)]
MAX_NAME = 400
Name = Annotated[str, Meta(max_length=MAX_NAME)]
NOT_TEXT = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")  # which XML cannot hold


class Part(Struct, kw_only=True, rename="pascal", forbid_unknown_fields=True):
    pass


class Credentials(Part, kw_only=True):
    odi_user: str | None = None
    odi_password: str | None = None
    work_repository: str | None = None


class Signed(Part, kw_only=True):
    credentials: Credentials | None = None


class Variable(Part, kw_only=True):
    name: Name
    value: str


# Load plans


class PlanStart(Part, kw_only=True):
    load_plan_name: Name
    context: Name
    keywords: str | None = None
    load_plan_startup_parameters: list[Variable] = []
    log_level: int | None = None


class PlanStop(Part, kw_only=True):
    load_plan_instance_id: Long
    load_plan_instance_run_count: Long = 0
    stop_level: Name = "NORMAL"


class PlanRestart(Part, kw_only=True):
    load_plan_instance_id: Long
    log_level: int | None = None


class PlanRun(Part, kw_only=True):
    load_plan_instance_id: Long
    load_plan_run_number: Long = 0


class StartPlan(Signed, kw_only=True):
    request: PlanStart = field(name="StartLoadPlanRequest")


class StopPlan(Signed, kw_only=True):
    request: PlanStop = field(name="OdiStopLoadPlanRequest")


class RestartPlan(Signed, kw_only=True):
    request: PlanRestart = field(name="RestartLoadPlanRequest")


class AskPlans(Signed, kw_only=True):
    load_plans: Annotated[list[PlanRun], Meta(max_length=MOST_ASKED)] = []


class RunInformation(Part, kw_only=True):
    odi_load_plan_instance_id: int
    run_count: int
    master_repository_id: int = 0
    master_repository_timestamp: str = "0"


class StartedRun(Part, kw_only=True):
    run: RunInformation = field(name="StartedRunInformation")


class StoppedRun(Part, kw_only=True):
    run: RunInformation = field(name="StoppedRunInformation")


class PlanStarted(Part, kw_only=True):
    info: StartedRun = field(name="executionInfo")


class PlanStopped(Part, kw_only=True):
    info: StoppedRun = field(name="executionInfo")


class PlanStatus(Part, kw_only=True):
    load_plan_instance_id: int
    load_plan_run_number: int
    status: str = field(name="LoadPlanStatus")
    return_code: str | None = field(name="LoadPlanReturnCode", default=None)
    message: str | None = field(name="LoadPlanMessage", default=None)


class PlanStatuses(Part, kw_only=True):
    statuses: list[PlanStatus] = field(name="LoadPlanStatusResponse", default=[])


# Scenarios


class ScenarioStart(Part, kw_only=True):
    scenario_name: Name
    scenario_version: Name
    context: Name
    synchronous: bool = True
    session_name: Name | None = None
    keywords: str | None = None
    variables: list[Variable] = []
    log_level: int | None = None


class SessionRestart(Part, kw_only=True):
    synchronous: bool = True
    session_id: Long
    keep_variables: bool = True
    variables: list[Variable] = []


class StartScenario(Signed, kw_only=True):
    request: ScenarioStart


class RestartSession(Signed, kw_only=True):
    request: SessionRestart


class AskSessions(Signed, kw_only=True):
    session_ids: Annotated[list[Long], Meta(max_length=MOST_ASKED)] = []


class SessionStarted(Part, kw_only=True):
    session: int


class SessionStatus(Part, kw_only=True):
    session_id: int
    status: str = field(name="SessionStatus")
    return_code: str | None = field(name="SessionReturnCode", default=None)
    message: str | None = field(name="SessionMessage", default=None)


class SessionStatuses(Part, kw_only=True):
    statuses: list[SessionStatus] = field(name="SessionStatusResponse", default=[])


class AskVersion(Part):
    pass


class Version(Part, kw_only=True):
    version: str = field(name="version")


class Operation(NamedTuple):
    name: str
    element: str  # before "Request" and "Response"
    request: type[Part]
    response: type[Part] | None  # None: ODI answers by calling back, which is not offered


OPERATIONS = (
    Operation("invokeStartLoadPlan", "OdiStartLoadPlan", StartPlan, PlanStarted),
    Operation("invokeStopLoadPlan", "OdiStopLoadPlan", StopPlan, PlanStopped),
    Operation("invokeRestartLoadPlan", "OdiRestartLoadPlan", RestartPlan, PlanStarted),
    Operation("getLoadPlanStatus", "OdiGetLoadPlanStatus", AskPlans, PlanStatuses),
    Operation("invokeStartScen", "OdiStartScen", StartScenario, SessionStarted),
    Operation("invokeRestartSess", "OdiRestartSess", RestartSession, SessionStarted),
    Operation("getSessionStatus", "OdiGetSessionsStatus", AskSessions, SessionStatuses),
    Operation("getVersion", "getWebServiceVersion", AskVersion, Version),
    Operation("invokeStartScenWithCallback", "OdiStartScenWithCallback", StartScenario, None),
    Operation("invokeRestartSessWithCallback", "OdiRestartSessWithCallback", RestartSession, None),
)
