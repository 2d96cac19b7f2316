"""One server for each list of flags, which the processes of a test run can share."""

import contextlib
import json
import os
import secrets
import threading
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Listener

from ._serve import Server, serve

Flags = tuple[str, ...]


class Servers:
    """Starts each server when it is first asked for, and stops them all when it is closed."""

    def __init__(self) -> None:
        self._running = contextlib.ExitStack()
        self._servers: dict[Flags, Server] = {}
        self._shared: list[str] = []

    def get(self, flags: Flags, cwd: str | None = None, env: dict[str, str] | None = None) -> Server:
        if flags not in self._servers:
            self._servers[flags] = self._running.enter_context(serve(*flags, cwd=cwd, env=env))
        return self._servers[flags]

    def share(self) -> list[str]:
        """Gives what another process needs for `ask_for_server`."""
        if not self._shared:
            key = secrets.token_hex()
            listener = self._running.enter_context(Listener(("127.0.0.1", 0), authkey=key.encode(), backlog=128))
            threading.Thread(target=self._answer, args=[listener], daemon=True).start()
            self._shared = [str(listener.address[1]), key]
        return self._shared

    def _answer(self, listener: Listener) -> None:
        while True:
            # A worker that dies while it asks must not stop the others.
            with contextlib.suppress(EOFError, ConnectionError, AuthenticationError), listener.accept() as worker:
                flags, cwd, env = json.loads(worker.recv_bytes())
                try:
                    answer = {"url": self.get(tuple(flags), cwd, env).url}
                except (OSError, RuntimeError) as failure:
                    answer = {"error": str(failure)}
                worker.send_bytes(json.dumps(answer).encode())

    def close(self) -> None:
        self._running.close()


def ask_for_server(shared: list[str], flags: Flags) -> Server:
    """Gets a server from the process whose `Servers.share` gave `shared`."""
    port, key = shared
    with Client(("127.0.0.1", int(port)), authkey=key.encode()) as owner:
        owner.send_bytes(json.dumps([flags, os.getcwd(), dict(os.environ)]).encode())
        answer = json.loads(owner.recv_bytes())
    if "error" in answer:
        raise RuntimeError(answer["error"])
    return Server(answer["url"])
