"""Starts gluestore's server from Python."""

import contextlib
import dataclasses
import importlib.metadata
import os
import subprocess
import tempfile
import urllib.request
from collections.abc import Iterator

__all__ = ["Server", "serve"]


def _program() -> str:
    """The wheel's own program, which need not be on PATH, unless GLUESTORE_PROGRAM names another."""
    if named := os.environ.get("GLUESTORE_PROGRAM"):
        return named
    files = importlib.metadata.files("gluestore") or []
    return next((str(file.locate()) for file in files if file.name in ("gluestore", "gluestore.exe")), "gluestore")


@dataclasses.dataclass(frozen=True)
class Server:
    """A running server, as `serve` gives it."""

    url: str

    def reset(self) -> None:
        """Returns every catalog to its state just after start-up."""
        without_proxies = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        without_proxies.open(f"{self.url}/_gluestore/reset", data=b"").close()


@contextlib.contextmanager
def serve(*flags: str | os.PathLike[str]) -> Iterator[Server]:
    """Runs `gluestore serve` in memory on a free port, with these further flags."""
    command = [_program(), "serve", "--memory", "--test-controls", "--listen", "127.0.0.1:0", *flags]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        try:
            line = process.stdout.readline() if process.stdout else ""
            if not line.startswith("listening on "):
                log.seek(0)
                raise RuntimeError(f"gluestore serve did not start: {log.read().decode(errors='replace').strip()}")
            yield Server(line.split()[2])
        finally:
            process.kill()
