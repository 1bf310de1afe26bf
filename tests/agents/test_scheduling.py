"""Schedules on real agents."""

import re

from support.workbench import until


def test_a_schedule_runs_on_an_agent_and_its_alert_links_to_the_run(fleet, listener):
    bench = fleet.bench
    fleet.configure("notify: ['${env.ALERT_URL}']")
    fleet.deploy("steps: []")
    fleet.start("a")
    server = bench.start("serve", "--port", 0)
    url = re.search(r"http://\S+", server.stderr.readline())[0]
    until(lambda: bench.project.schedules().version)
    fleet.deploy(
        """
        steps: [{name: first, shell: pwd}, {name: second, shell: exit 3}]
        schedules: [{every: 1s, agent: one}]
        unfinished: refuse
        """
    )
    alert = until(lambda: next((each for each in listener.received if "failed" in each["title"]), None))
    bench.project.disable("p")
    assert alert["title"] == "sales: p failed at second"
    assert alert["message"].endswith(f"{url}/instances/1/runs/1")
    assert [(each.agent, each.output) for each in bench.project.logs(1)] == [("a", f"{fleet.home('a')}\n"), ("a", "")]
    assert bench.project.status(1).agent != "a"  # the server started it
