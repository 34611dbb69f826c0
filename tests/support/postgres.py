import os
import secrets
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

import psycopg

from tests.support import reserved_port

_FOUND = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=0)
BIN = Path(_FOUND).resolve().parent if _FOUND else None
PASSWORD = "database-password"


class Postgres:
    """A real server. It refuses to run as root, so root runs it as nobody."""

    def __enter__(self):
        self._user = "nobody" if os.geteuid() == 0 else None
        self._folder, self._port = Path(tempfile.mkdtemp()), reserved_port()
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-N", "-U", "gateway", "-A", "password", "--pwfile", "password")
        self._changing = threading.Lock()
        self.running, self.url = False, self._url("postgres")
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        with self._changing:
            if not self.running:
                options = f"-h 127.0.0.1 -p {self._port} -k '' -c fsync=off"
                self._run("pg_ctl", "start", "-l", "log", "-o", options)
            self.running = True

    def stop(self):
        """As a crash would."""
        with self._changing:
            if self.running:
                self._run("pg_ctl", "stop", "-m", "immediate")
            self.running = False

    def renew(self):
        self.start()
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := 'd' + secrets.token_hex(4))}")
        self.url = self._url(name)

    def _url(self, database):
        return f"postgresql://gateway:{PASSWORD}@127.0.0.1:{self._port}/{database}"

    def _run(self, program, *arguments):
        command = [BIN / program, "-D", "data", *arguments]
        options = {"cwd": self._folder, "user": self._user, "stdout": subprocess.DEVNULL}
        subprocess.run(command, check=True, **options)
