"""A throwaway PgBouncer on loopback, in front of a test server."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
from itertools import count
from pathlib import Path
from urllib.parse import urlsplit

from support.workbench import until


class PgBouncer:
    def __init__(self, program, port, url, mode, **settings):
        self.port, self._target, self._settings, self._reloads = port, urlsplit(url), settings, count(1)
        self.url = url.replace(f":{self._target.port}/", f":{port}/")
        self.folder = Path(tempfile.mkdtemp(prefix="loadplan-pgbouncer-"))
        self.folder.chmod(0o755)
        self._configure(mode)
        user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        with (self.folder / "log").open("w") as log:
            self._process = subprocess.Popen([program, "pgbouncer.ini"], cwd=self.folder, user=user, stderr=log)
        until(self._listens)

    def _configure(self, mode):
        own = {"listen_addr": "127.0.0.1", "listen_port": self.port, "unix_socket_dir": "", "auth_type": "any"}
        lines = [
            "[databases]",
            f"{self._target.path[1:]} = host=127.0.0.1 port={self._target.port} user={self._target.username}",
            "[pgbouncer]",
            *(f"{name} = {value}" for name, value in (own | {"pool_mode": mode} | self._settings).items()),
        ]
        (self.folder / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        (self.folder / "pgbouncer.ini").chmod(0o644)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def _listens(self):
        assert self._process.poll() is None, self.log
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def change_mode(self, mode):
        self._configure(mode)
        self._process.send_signal(signal.SIGHUP)
        reloads = next(self._reloads)
        until(lambda: self.log.count("SIGHUP") == reloads)

    def stop(self):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self.folder)
