"""Runs a command in a fork that reports each commit, and can signal itself at one. The product has no hook for this."""

import multiprocessing
import os
import pkgutil
import sys
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import count
from signal import raise_signal
from tempfile import NamedTemporaryFile

import psutil
from support.workbench import until

import loadplan
from loadplan.cli import main
from loadplan.databases.base import Client
from loadplan.repository.store import Store

# A fork of a process that has imported everything starts many times faster than an interpreter.
_forks = multiprocessing.get_context("forkserver")
_modules = [module.name for module in pkgutil.walk_packages(loadplan.__path__, "loadplan.")]
_forks.set_forkserver_preload(["pytest", "psutil", *(name for name in _modules if name != "loadplan.__main__")])


class Launch:
    """A point is the moment before or after a commit. With `trap`, it signals itself at one.

    That is given by its number, by its name, or by its name and how often that has come up.
    """

    def __init__(self, folder, *arguments, trap=None, env=None):
        self._log = NamedTemporaryFile("r")  # noqa: SIM115
        self._points, theirs = _forks.Pipe(duplex=False)
        details = folder, arguments, trap, os.environ | (env or {}), self._log.name, theirs
        self._process = _forks.Process(target=_serve, args=details, daemon=True)
        self._process.start()
        theirs.close()
        self.pid, self.points, self.output = self._process.pid, [], ""

    def reach(self, point):
        """False if it ended first."""
        with suppress(EOFError):
            while len(self.points) < point:
                assert self._points.poll(120), f"it is stuck after {self.points}"
                self.points.append(self._points.recv())
        return len(self.points) >= point

    def reach_pause(self):
        until(lambda: psutil.Process(self.pid).status() == psutil.STATUS_STOPPED)

    def signal(self, number):
        if self._process.is_alive():
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def wait(self):
        self.reach(sys.maxsize)
        self._process.join()
        with self._log, self._points:
            self.output = self._log.read()
        assert "failed unexpectedly" not in self.output, self.output
        assert "itself failed" not in self.output, self.output
        return self._process.exitcode


def _serve(folder, arguments, trap, env, log, points):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    numbers, lock, traps = count(1), threading.Lock(), [trap] if trap else []

    seen = Counter()

    def point(name):
        with lock:
            points.send(name)
            seen[name] += 1
            if traps and traps[0][0] in (next(numbers), name, (name, seen[name])):
                raise_signal(traps.pop()[1])

    _watch_repository(point)
    for kind in (Client, *Client.__subclasses__()):
        if "commit" in vars(kind):
            _watch_target(kind, point)
    sys.argv = ["loadplan", *arguments]
    main()


def _watch_repository(point):
    transaction = Store.transaction

    @contextmanager
    def watched(store, access="exclusive"):
        commits = access != "read" and not store._depth
        with transaction(store, access):
            yield
            if commits:
                point("before repository")
        if commits:
            point("after repository")

    Store.transaction = watched


def _watch_target(kind, point):
    commit = kind.commit

    def watched(client):
        if type(client).commit is not watched:  # an override calls it, and has reported the point
            commit(client)
            return
        point("before target")
        commit(client)
        point("after target")

    kind.commit = watched
