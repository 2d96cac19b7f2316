#!/usr/bin/env python3
"""The Hive Metastore's protocol against Hive's own server, which PySpark's jars hold. tests/clients/heavy installs those.

Usage: tests/clients/offline target/clients/venv/bin/python benches/hive.py [PROGRAM [POSTGRESQL-JDBC-JAR]]
"""

import contextlib
import importlib
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from hive_metastore import ttypes
from serving import PROGRAM

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "clients"))
metastore, postgres = (importlib.import_module(name) for name in ("metastore", "postgres"))

DAYS, SHOPS, SECONDS = 100, 100, 10
COLUMNS = ",".join(f"column_{number} string" for number in range(12))
Started = tuple[subprocess.Popen[Any], str]


@contextlib.contextmanager
def ours(folder: Path, store: str) -> Iterator[Started]:
    command = [os.path.abspath(PROGRAM), "--store", store, "serve", "--listen", "127.0.0.1:0", "--hive", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=folder) as server:
        try:
            yield server, next(server.stdout or iter([""])).split()[-1]
        finally:
            server.terminate()


def cpu_seconds(process: int) -> float:
    """Of a process and all under it, those that have ended included."""
    try:
        ticks = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:15]
        children = Path(f"/proc/{process}/task/{process}/children").read_text().split()
    except OSError:
        return 0
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(cpu_seconds(int(child)) for child in children)


def timed(processes: list[int], call: Callable[[], bool]) -> tuple[float, float]:
    """The servers' CPU time and the wall time of a call, in milliseconds, after as long a time to warm up."""
    for _ in range(2):
        began, cpu, count = time.perf_counter(), sum(map(cpu_seconds, processes)), 0
        while time.perf_counter() - began < SECONDS:
            count += 1
            if not call():
                sys.exit("a wrong answer")
    return (sum(map(cpu_seconds, processes)) - cpu) / count * 1000, (time.perf_counter() - began) / count * 1000


def measure(
    folder: Path, start: Callable[[], contextlib.AbstractContextManager[Started]], others: list[int]
) -> dict[str, float]:
    def partitions(name: str, day: int) -> list[Any]:
        place = f"file:{folder}/data/{name}/day={day}/shop=s"
        return [
            metastore.partition(name, str(day), f"s{n}", names=COLUMNS, location=f"{place}{n}") for n in range(SHOPS)
        ]

    with start() as (_, uri), metastore.connect(uri) as client:
        client.create_database(ttypes.Database("db", None, f"file:{folder}/data", {}))
        for name in ("t", "growing"):
            client.create_table(metastore.table(name, "day int,shop string", kind="EXTERNAL_TABLE", names=COLUMNS))
        for day in range(DAYS):
            client.add_partitions(partitions("t", day))
    began, days, figures = time.perf_counter(), itertools.count(), {}
    with start() as (server, uri), metastore.connect(uri) as client:
        client.get_table("db", "t")
        figures["Start-up, ms"] = (time.perf_counter() - began) * 1000
        calls: dict[str, Callable[[], bool]] = {
            "get_table": lambda: client.get_table("db", "t").sd.cols[-1].name == "column_11",
            "get_partitions_by_filter": lambda: (
                len(client.get_partitions_by_filter("db", "t", f"day = {next(days) % DAYS}", -1)) == SHOPS
            ),
            "add_partitions": lambda: client.add_partitions(partitions("growing", next(days))) == SHOPS,
        }
        for name, call in calls.items():
            if name == "add_partitions":
                status = Path(f"/proc/{server.pid}/status").read_text()
                figures["Memory after the reads, MiB"] = int(status.partition("VmRSS:")[2].split()[0]) / 1024
            figures[f"{name}, CPU ms"], figures[f"{name}, wall ms"] = timed([server.pid, *others], call)
    return figures


def compare(title: str, store: str, others: list[int], *jars: str, **settings: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        own = measure(folder, lambda: ours(folder, store), others)
        real = measure(folder, lambda: metastore.real(folder, *jars, **settings), others)
    print(f"| {title} | gluestore | Hive | ratio |\n|---|--:|--:|--:|")
    for row, figure in own.items():
        print(f"| {row} | {figure:.3f} | {real[row]:.2f} | {real[row] / figure:.1f}x |", flush=True)


def main() -> None:
    compare("A file, and Derby", "store", [])
    for driver in sys.argv[2:]:
        with postgres.server() as database:
            settings = {
                "javax.jdo.option.ConnectionURL": f"jdbc:postgresql://127.0.0.1:{database.port}/postgres",
                "javax.jdo.option.ConnectionDriverName": "org.postgresql.Driver",
                "javax.jdo.option.ConnectionUserName": "postgres",
            }
            process = int((database.data / "postmaster.pid").read_text().split()[0])
            compare("Both in PostgreSQL", database.url, [process], os.path.abspath(driver), **settings)


if __name__ == "__main__":
    main()
