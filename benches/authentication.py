#!/usr/bin/env python3
"""GetTable on the wire, from a server with --auth and from one without.

Usage: authentication.py [PROGRAM]
"""

import http.client
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from serving import serving

PRINCIPALS = Path(__file__).resolve().parent.parent / "examples" / "principals.json"
ADMIN, ANALYST = Credentials("admin", "change-this"), Credentials("analyst", "change-this-too")
TABLES, ROUNDS = 1000, 10


class Client:
    def __init__(self, url: str) -> None:
        self.url, self.connection = url, http.client.HTTPConnection(url.removeprefix("http://"))

    def call(self, keys: Credentials, operation: str, body: object) -> tuple[float, bytes]:
        """Microseconds on the wire, and the answer. Signing is not timed, since clients sign for either server."""
        request = AWSRequest("POST", self.url, {"X-Amz-Target": f"AWSGlue.{operation}"}, json.dumps(body).encode())
        SigV4Auth(keys, "glue", "us-east-1").add_auth(request)
        data, headers, began = request.body, dict(request.headers), time.perf_counter()
        self.connection.request("POST", "/", data, headers)
        response = self.connection.getresponse()
        answer, took = response.read(), time.perf_counter() - began
        if response.status != 200:
            sys.exit(f"{operation}: {answer!r}")
        return took * 1e6, answer


def medians(clients: list[Client]) -> list[float]:
    columns = [{"Name": f"column_{number}", "Type": "bigint"} for number in range(30)]
    for client in clients:
        client.call(ADMIN, "CreateDatabase", {"DatabaseInput": {"Name": "lake"}})
        for number in range(TABLES):
            table = {"Name": f"t{number}", "StorageDescriptor": {"Columns": columns}}
            client.call(ADMIN, "CreateTable", {"DatabaseName": "lake", "TableInput": table})
    times: list[list[float]] = [[] for _ in clients]
    for name in [f"t{number}" for number in range(TABLES)] * ROUNDS:
        for client, own in zip(clients, times, strict=True):
            took, answer = client.call(ANALYST, "GetTable", {"DatabaseName": "lake", "Name": name})
            if json.loads(answer)["Table"]["StorageDescriptor"]["Columns"] != columns:
                sys.exit(f"a wrong answer for {name}")
            own.append(took)
    return [statistics.median(own) for own in times]


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        serving("--store", f"{folder}/open") as plain,
        serving("--store", f"{folder}/guarded", "--auth", str(PRINCIPALS)) as guarded,
    ):
        without, with_auth = medians([Client(plain), Client(guarded)])
    print(f"GetTable: {without:.0f} µs without --auth, {with_auth:.0f} µs with it, {with_auth / without - 1:+.0%}")


if __name__ == "__main__":
    main()
