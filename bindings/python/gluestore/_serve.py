"""Starts gluestore's server from Python."""

import contextlib
import dataclasses
import importlib.metadata
import json
import os
import subprocess
import tempfile
import urllib.error
import urllib.request
import uuid
from collections.abc import Iterator, Mapping
from typing import IO

# A server stops when its standard input ends, so only this process may hold the other end.
_INPUTS: set[IO[str]] = set()


def _close_inputs() -> None:
    while _INPUTS:
        _INPUTS.pop().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inputs)


def _program() -> str:
    """The wheel's own program, which need not be on PATH, unless GLUESTORE_PROGRAM names another."""
    if named := os.environ.get("GLUESTORE_PROGRAM"):
        return named
    try:
        files = importlib.metadata.files("gluestore") or []
    except importlib.metadata.PackageNotFoundError:
        files = []
    return next((str(file.locate()) for file in files if file.name in ("gluestore", "gluestore.exe")), "gluestore")


def _ask(method: str, url: str, what: str, body: dict[str, str] | None = None) -> None:
    without_proxies = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        without_proxies.open(urllib.request.Request(url, json.dumps(body or {}).encode(), method=method)).close()
    except urllib.error.HTTPError as refusal:
        advice = "; with --auth it takes signed requests only, so call gluestore.serve() in each test"
        raise RuntimeError(f"the server refused {what}{advice if refusal.code == 403 else ''}") from refusal


@dataclasses.dataclass(frozen=True)
class Server:
    """A running server, as `serve` gives it, or one branch of it."""

    url: str
    hive_uri: str | None = None
    """Its `thrift://` address, if it was started with `--hive`."""

    def reset(self) -> None:
        """Returns every catalog to its state just after start-up."""
        _ask("POST", f"{self.url}/_gluestore/reset", "a reset")

    @contextlib.contextmanager
    def branch(self) -> Iterator["Server"]:
        """The same server on a new branch of its catalogs, which is deleted afterwards."""
        root, _, own = self.url.partition("/branches/")
        url = f"{root}/branches/test-{uuid.uuid4().hex}"
        _ask("PUT", url, "a branch", {"From": own or "main"})
        try:
            yield Server(url)
        finally:
            _ask("DELETE", url, "to delete a branch")


@contextlib.contextmanager
def serve(
    *flags: str | os.PathLike[str], cwd: str | None = None, env: Mapping[str, str] | None = None
) -> Iterator[Server]:
    """Runs `gluestore serve` in memory on a free port, with these further flags. It stops if this process dies."""
    # A new store has no other branch than main.
    env = {name: value for name, value in (os.environ if env is None else env).items() if name != "GLUESTORE_BRANCH"}
    names = {os.fspath(flag).partition("=")[0] for flag in flags}
    listen = [] if "--listen" in names else ["--listen", "127.0.0.1:0"]
    command = [_program(), "serve", "--memory", "--test-controls", "--stop-on-eof", *listen, *flags]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True, cwd=cwd, env=env
        ) as process,
    ):
        _INPUTS.update(filter(None, [process.stdin]))
        try:
            line = process.stdout.readline() if process.stdout else ""
            if not line.startswith("listening on "):
                log.seek(0)
                raise RuntimeError(f"gluestore serve did not start: {log.read().decode(errors='replace').strip()}")
            yield Server(line.split()[2], next((word for word in line.split() if word.startswith("thrift:")), None))
        finally:
            _INPUTS.discard(process.stdin)
            process.kill()
