"""Which agent runs each step and each refresh."""

from loadplan.model.agents import LOCAL, Route
from loadplan.model.errors import Mistakes, Place
from loadplan.model.topology import Topology
from loadplan.model.tree import Step, Tree
from loadplan.scenarios.program import Program, Programs


def route(agent: str | None, topology: Topology, place: Place, mistakes: Mistakes) -> Route | None:
    """None for the run's own process. A name that no context declares is a physical agent's."""
    if agent is None:
        return None
    members = tuple(dict.fromkeys(topology.agents.get(agent, [agent])))
    if members == (LOCAL,):
        return None
    problem = None
    if agent not in topology.agents and topology.is_logical_agent(agent):
        where = f"in the context '{topology.context}'" if topology.context else "without a context"
        problem = f"agent '{agent}' has no members {where}. List them under agents in loadplan.yaml."
    elif not members:
        problem = f"agent '{agent}' has no members. List '{LOCAL}', or the names that its agents were started with."
    elif LOCAL in members:
        problem = f"agent '{agent}' lists '{LOCAL}' beside others, which would never get work. Keep one or the others."
    if problem and mistakes.is_new("agent", agent):
        mistakes.add(place, problem)
    return Route(agent, members)


def finish_routes(tree: Tree, steps: list[Step], programs: Programs, mistakes: Mistakes) -> None:
    """Route the refreshes, and check that whatever stays here has the credentials that it needs."""
    here: set[Program | None] = set()
    for step in steps:
        sent, variables = programs.routes.get((step.name, None)), tree.scopes[step.scope].variables
        for name in step.refresh:
            if sent and not variables[name].secret:  # its value would pass through the repository
                programs.routes[step.name, name] = sent
            else:
                here.add(programs.refreshes.get((step.scope, name)))
        if not sent:
            here.add(programs.steps.get(step.name))
    for part in (part for program in here if program for part in program.walk()):
        if part.connection and part.connection.unset:
            mistakes.found.add(part.connection.unset)
    _route_clock(tree, programs)
    programs.routes = {key: each for key, each in programs.routes.items() if key[1] or key[0] in programs.steps}


def _route_clock(tree: Tree, programs: Programs) -> None:
    """The default connection's clock is read where that connection is used."""
    key = tree.root.scope, "load_timestamp"
    if not (connection := (clock := programs.refreshes[key]).connection) or connection.path:
        return
    sent = programs.routes.get((tree.root.name, None))
    if connection.unset:
        users = (name for name, each in programs.steps.items() if any(p.connection == connection for p in each.walk()))
        sent = next(filter(None, (programs.routes.get((name, None)) for name in users)), None)
    if sent:
        programs.routes[tree.root.name, "load_timestamp"] = sent
    elif connection.unset:  # no step uses it
        programs.refreshes[key] = Program("sql", clock.place, "", clock.topology, None)
