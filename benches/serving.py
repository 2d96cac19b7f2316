"""A server for a benchmark. The program is the script's first argument, or else the release build."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator

PROGRAM = sys.argv[1] if len(sys.argv) > 1 else "target/release/gluestore"


@contextlib.contextmanager
def serving(*flags: str) -> Iterator[str]:
    """Gives its URL."""
    with subprocess.Popen(
        [PROGRAM, "serve", "--listen", "127.0.0.1:0", *flags], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield next(server.stdout or iter([""])).split()[2]
        finally:
            server.terminate()
