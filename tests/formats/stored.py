"""What the recording of a format and its tests share."""

from pathlib import Path

import msgspec

FIXTURES = Path(__file__).parent
PLACE = "/srv/shop"  # stands for the project's folder
PASSWORD = "a password of the fixture"


def answers(project):
    """What a user can read of the first three instances, and of the project."""
    found = {"versions": project.versions(), "users": project.users(), "tokens": project.tokens()}
    found["values"] = project.sql("select name, value, instance_id from v_variables order by value")
    found["odi"] = project.sql("select i_lp_inst, nb_run, status from snp_lpi_run where i_lp_inst < 4 order by 1, 2")
    found["audit"] = project.audit().entries[::-1][:9]
    for instance, run in ((1, 1), (2, 1), (3, 1), (3, 2)):
        found[f"status {instance}.{run}"] = project.status(instance, run=run)
        found[f"logs {instance}.{run}"] = project.logs(instance, run=run)
    return msgspec.json.decode(msgspec.json.encode(found))
