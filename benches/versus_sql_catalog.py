#!/usr/bin/env python3
"""Loads the same Iceberg tables through gluestore's REST catalog and through PyIceberg's SQLite catalog.

Usage: versus_sql_catalog.py [PROGRAM]
"""

import statistics
import subprocess
import sys
import tempfile
import time

import pyarrow as pa
from pyiceberg.catalog import Catalog
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog

LOADS = 1000
SCHEMA = pa.schema([(f"column_{number}", pa.int64()) for number in range(20)])


def median_loads(catalogs: list[Catalog], name: str) -> list[float]:
    """In microseconds. The catalogs take turns, so that a busy moment falls on each."""
    times: list[list[float]] = [[] for _ in catalogs]
    for _ in range(LOADS):
        for catalog, own in zip(catalogs, times, strict=True):
            began = time.perf_counter()
            catalog.load_table(name)
            own.append((time.perf_counter() - began) * 1e6)
    return [statistics.median(own) for own in times]


def compare(url: str, folder: str) -> None:
    rest = RestCatalog("rest", uri=f"{url}/iceberg")
    sqlite = SqlCatalog("sqlite", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}")
    for catalog in (rest, sqlite):
        catalog.create_namespace("lake")
    print("| Snapshots | gluestore | SQLite catalog | Ratio |\n|--:|--:|--:|--:|")
    for snapshots in (0, 10, 100):
        name = f"lake.t{snapshots}"
        table = rest.create_table(name, SCHEMA)
        for _ in range(snapshots):
            table.append(pa.Table.from_pylist([{"column_0": 1}], SCHEMA))
        sqlite.register_table(name, table.metadata_location)
        if rest.load_table(name).metadata != sqlite.load_table(name).metadata:
            sys.exit(f"the catalogs disagree on {name}")
        ours, theirs = median_loads([rest, sqlite], name)
        print(f"| {snapshots} | {ours:,.0f} µs | {theirs:,.0f} µs | {theirs / ours:.2f}x |")


def main() -> None:
    program = sys.argv[1] if len(sys.argv) > 1 else "target/release/gluestore"
    with tempfile.TemporaryDirectory() as folder:
        command = [program, "serve", "--listen", "127.0.0.1:0", "--store", f"{folder}/store", "--warehouse", folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                compare(next(server.stdout or iter([""])).split()[-1], folder)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
