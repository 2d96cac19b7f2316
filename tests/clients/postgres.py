#!/usr/bin/env python3
"""Temporary PostgreSQL servers on loopback.

As a script it runs a command with the URL of one in GLUESTORE_TEST_POSTGRES. tests/clients/install installs the server.
"""

import contextlib
import os
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parents[2] / "target" / "clients" / "conda" / "bin"
# PostgreSQL does not run as root. If no other user can reach the checkout, root takes another number in a namespace.
IS_ROOT, IS_PUBLIC = (
    os.geteuid() == 0,
    all(folder.stat().st_mode & stat.S_IXOTH for folder in PROGRAMS.parents if folder.exists()),
)
USER = "nobody" if IS_ROOT and IS_PUBLIC else None
PREFIX = ["unshare", "--map-user=65534"] if IS_ROOT and not IS_PUBLIC else []


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    def __init__(self, folder):
        self.folder, self.port = Path(folder), free_port()
        self.data = self.folder / "data"
        self.url = f"postgres://postgres@127.0.0.1:{self.port}/postgres"

    def run(self, program, *words):
        done = subprocess.run(
            [*PREFIX, PROGRAMS / program, *map(str, words)],
            user=USER,
            cwd="/",
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def sql(self, statement):
        return self.run("psql", self.url, "--no-psqlrc", "-Atc", statement)

    def write(self, name, text):
        (self.data / name).write_text(text)
        (self.data / name).chmod(0o600)
        if USER:
            shutil.chown(self.data / name, USER)

    def start(self, *settings):
        settings = [
            f"port={self.port}",
            "listen_addresses=127.0.0.1",
            f"unix_socket_directories={self.folder}",
            "max_connections=300",
            *settings,
        ]
        self.run(
            "pg_ctl",
            "start",
            "-D",
            self.data,
            "-l",
            self.folder / "log",
            "-o",
            " ".join(f"-c {each}" for each in settings),
        )

    def follow(self, primary, *settings):
        """Becomes a new standby."""
        shutil.rmtree(self.data, ignore_errors=True)
        self.run(
            "pg_basebackup",
            "-D",
            self.data,
            "-d",
            f"{primary.url}?application_name=standby",
            "-R",
            "-c",
            "fast",
            "--no-sync",
        )
        self.start(*settings)

    def promote(self):
        self.run("pg_ctl", "promote", "-D", self.data)

    def crash(self):
        if (self.data / "postmaster.pid").exists():
            self.run("pg_ctl", "stop", "-D", self.data, "-m", "immediate")


@contextlib.contextmanager
def server(*settings, starts=True):
    with tempfile.TemporaryDirectory() as folder:
        if USER:
            shutil.chown(folder, USER)
        made = Server(folder)
        try:
            if starts:
                made.run(
                    "initdb", "-D", made.data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"
                )
                made.start(*settings)
            yield made
        finally:
            made.crash()


if __name__ == "__main__":
    with server(*os.environ.get("POSTGRES_SETTINGS", "").split()) as running:
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | {"GLUESTORE_TEST_POSTGRES": running.url}))
