"""The package as users get it, away from the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def files(package):
    return {path.relative_to(package) for path in package.rglob("*.*") if "__pycache__" not in path.parts}


def test_the_wheel_holds_all_that_the_commands_need(tmp_path):
    site = tmp_path / "site"

    def call(*command, cwd=tmp_path):
        env = os.environ | {"PYTHONPATH": str(site)}
        return subprocess.run(command, cwd=cwd, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout

    call(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    call(sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--no-compile", "--target", site, wheel)

    assert files(site / "loadplan") == files(ROOT / "src/loadplan")
    assert call(sys.executable, "-c", "import loadplan; print(loadplan.__file__)").startswith(str(site))
    loadplan = site / "bin/loadplan"
    assert "scenarios/mart/sales.sql" in call(loadplan, "init", "mine")
    assert json.loads(call(loadplan, "demo", "--json"))["runs"][-1]["status"] == "done"
    for script in ("startloadplan.sh", "stoploadplan.sh", "restartloadplan.sh", "startscen.sh"):
        assert call(site / "bin" / script, "-help").startswith(f"Usage: {script} ")
    # A scheduler's job has no useful working folder, so a link in the project says which is meant.
    (link := tmp_path / "mine/startloadplan.sh").symlink_to(site / "bin/startloadplan.sh")
    assert call(link, "nightly", "GLOBAL", "-SYNC=yes", cwd=site).endswith("return code : 0\n")
