#!/usr/bin/env python3
"""gluestore's server against moto's, in one run. docs/benchmark.md has the method. Linux only."""

import argparse
import contextlib
import http.client
import json
import math
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HEADERS = {
    "X-Amz-Target": "AWSGlue.GetDatabases",
    "Authorization": "AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/glue/aws4_request, Signature=0",
}


@dataclass
class Server:
    url: str
    process_id: int
    start_ms: float

    def resident_mib(self) -> float:
        status = Path(f"/proc/{self.process_id}/status").read_text()
        return int(status.split("VmRSS:")[1].split()[0]) / 1024


@contextlib.contextmanager
def running(command: list[str]) -> Iterator[Server]:
    """Starts a server, whose command has PORT in it, and times it to its first answer."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = [word.replace("PORT", str(port)) for word in command]
    began = time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            while True:
                if process.poll() is not None:
                    sys.exit(f"{words[0]} stopped")
                with contextlib.suppress(ConnectionRefusedError):
                    connection = http.client.HTTPConnection("127.0.0.1", port)
                    connection.request("POST", "/", "{}", HEADERS)
                    if connection.getresponse().status == 200:
                        break
                time.sleep(0.001)
            yield Server(f"http://127.0.0.1:{port}", process.pid, (time.perf_counter() - began) * 1000)
        finally:
            process.terminate()


def measure(command: list[str], driver: list[str]) -> tuple[dict[str, float], dict[str, str]]:
    """The figures by name, and what was wrong with any of the answers."""
    with running(command) as server:
        words = [sys.executable, str(ROOT / "benches/wirebench.py"), *driver, "--json", "--endpoint", server.url]
        rows = [
            json.loads(line) for line in subprocess.run(words, stdout=subprocess.PIPE, check=False).stdout.splitlines()
        ]
        if not rows:
            sys.exit(f"the driver measured nothing on {command[0]}")
        figures = {f"{row['operation']}, ms": row["median_ms"] or math.nan for row in rows}
        figures["Resident memory, MiB"] = server.resident_mib()
    with running(command) as restarted:
        figures["Start to first answer, ms"] = restarted.start_ms
    return figures, {f"{row['operation']}, ms": row["detail"] for row in rows if row["status"] != "ok"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--moto", default=str(Path(sys.executable).with_name("moto_server")), help="moto's server program"
    )
    parser.add_argument("--gluestore", default=str(ROOT / "target/release/gluestore"))
    parser.epilog = "Other arguments, such as --partitions, go to wirebench.py."
    arguments, driver = parser.parse_known_args()
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as folder:
        serve = [arguments.gluestore, "serve", "--store", f"{folder}/store", "--listen", "127.0.0.1:PORT"]
        ours, our_faults = measure(serve, driver)
    if our_faults:
        sys.exit(f"wrong answers: {our_faults}")
    theirs, their_faults = measure([arguments.moto, "-H", "127.0.0.1", "-p", "PORT"], driver)
    print("| | gluestore | moto | ratio |\n|---|--:|--:|--:|")
    for name, figure in ours.items():
        print(f"| {name} | {figure:.2f} | {theirs[name]:.1f} | {theirs[name] / figure:.1f}x |")
    for name, fault in their_faults.items():
        print(f"moto's answer was wrong in {name}: {fault}")


if __name__ == "__main__":
    main()
