#!/usr/bin/env python3
"""Set up .venv if need be, then run the demo or the checks.

python3 dev.py demo               a load that fails, is mended and restarts
python3 dev.py test               lint, format, types, layers and all tests
python3 dev.py test ARGUMENT...   only pytest, with these arguments
python3 dev.py setup              nothing more
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
CHECKS = ["ruff check .", "ruff format --check .", "mypy", "lint-imports", "pytest -n auto"]


def call(program, *arguments, cwd=ROOT):
    return subprocess.run([VENV / "bin" / program, *arguments], cwd=cwd).returncode


def set_up():
    """Install again only when the pins, the package's metadata or the checkout's place have changed."""
    inputs = [os.fsencode(ROOT), *((ROOT / file).read_bytes() for file in ("requirements.txt", "pyproject.toml"))]
    stamp, wanted = VENV / "installed", hashlib.sha256(b"".join(inputs)).hexdigest()
    works = (VENV / "bin/python").exists() and (VENV / "bin/pip").exists()
    if works and stamp.exists() and stamp.read_text() == wanted:
        return
    print("Installing into .venv ...", file=sys.stderr)
    if not works and subprocess.run([sys.executable, "-m", "venv", "--clear", VENV]).returncode:
        sys.exit("Could not make .venv. On Debian and Ubuntu, install python3-venv first.")
    install = ["python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if call(*install, "-r", "requirements.txt") or call(*install, "--no-deps", "--no-build-isolation", "-e", "."):
        sys.exit("pip could not install the packages; its message is above.")
    stamp.write_text(wanted)


def demo(arguments):
    code = call("loadplan", "demo", *arguments, cwd=None)
    print(f"\nTo have the loadplan command in this shell:  . {os.path.relpath(VENV)}/bin/activate", file=sys.stderr)
    return code


def test(arguments):
    if arguments:
        return call("pytest", *arguments, cwd=None)
    failed = []
    for check in CHECKS:
        print(f"$ {check}", flush=True)
        if call(*check.split()):
            failed.append(check)
    return f"Failed: {'; '.join(failed)}" if failed else 0


def main(command="", *arguments):
    actions = {"demo": demo, "test": test, "setup": lambda arguments: 0}
    if sys.version_info < (3, 11):  # noqa: UP036
        return f"loadplan needs Python 3.11 or later, and this is {sys.version.split()[0]}."
    if command not in actions:
        return __doc__
    set_up()
    return actions[command](arguments)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
