#!/usr/bin/env python3
"""Crawls 100,000 Parquet files in 10,000 partitions, beside PyArrow and a bare listing, and then ten times as many.

Usage: crawl.py [PROGRAM]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
from serving import PROGRAM

PARTITIONS, FILES_EACH, ROWS, RUNS = 10_000, 10, 5, 3
COLUMNS = [f"column_{number}" for number in range(12)]


def parquet(names: list[str]) -> bytes:
    out = pa.BufferOutputStream()
    values = {name: [str(row) if at % 3 else row for row in range(ROWS)] for at, name in enumerate(names)}
    pa.parquet.write_table(pa.table(values), out)
    return bytes(out.getvalue().to_pybytes())


def write(root: Path, partitions: range, is_linked: bool) -> None:
    """Every tenth day has one more column. With links, a folder's files share their bytes on the disk."""
    contents = [parquet(COLUMNS[:-1]), parquet(COLUMNS)]
    for number in partitions:
        folder = root / f"day={number // 100:04}" / f"shop={number % 100}"
        folder.mkdir(parents=True)
        for file in range(FILES_EACH):
            if file and is_linked:
                os.link(folder / "part-0.parquet", folder / f"part-{file}.parquet")
            else:
                (folder / f"part-{file}.parquet").write_bytes(contents[number // 100 % 10 == 9])


def crawl(root: Path, store: Path, partitions: int, is_first: bool) -> float:
    """Gives the peak of its memory in MiB."""
    if is_first:
        store.unlink(missing_ok=True)
    command = [PROGRAM, "--store", str(store), "crawl", str(root), "--database", "db", "--json"]
    with tempfile.NamedTemporaryFile("r") as peak:
        measured = ["time", "-f", "%M", "-o", peak.name, *command]
        report: dict[str, Any] = json.loads(subprocess.check_output(measured))
        mebibytes = int(peak.read()) / 1024
    [table], files = report["Tables"], partitions * FILES_EACH
    found = table["Columns"], table["Partitions"], table["Records"], report["FilesRead"], report["Changed"]
    if found != (len(COLUMNS), partitions, files * ROWS, files * is_first, is_first):
        sys.exit(f"a wrong report: {report}")
    return mebibytes


def discover(root: Path, threads: int) -> None:
    fragments = list(pa.dataset.dataset(root, format="parquet", partitioning="hive").get_fragments())

    def schemas(share: int) -> list[Any]:
        return [fragment.physical_schema for fragment in fragments[share::threads]]

    with ThreadPoolExecutor(threads) as pool:
        unified = pa.unify_schemas([schema for share in pool.map(schemas, range(threads)) for schema in share])
    if (unified.names, len(fragments)) != (COLUMNS, PARTITIONS * FILES_EACH):
        sys.exit("a wrong answer from PyArrow")


def find(root: Path, form: str) -> None:
    listed = subprocess.check_output(["find", str(root), "-type", "f", "-printf", form])
    if listed.count(b"\n") != PARTITIONS * FILES_EACH:
        sys.exit("a wrong answer from find")


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def median(work: Callable[[], object]) -> float:
    return statistics.median(seconds(work) for _ in range(RUNS))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        root, store = Path(folder, "events"), Path(folder, "store")
        write(root, range(PARTITIONS), is_linked=False)
        os.sync()
        first = median(lambda: crawl(root, store, PARTITIONS, is_first=True))
        arrow = min(median(lambda: discover(root, 1)), median(lambda: discover(root, os.cpu_count() or 1)))
        print(f"First crawl: {first:.2f} s; PyArrow: {arrow:.2f} s; {arrow / first:.1f}x as fast")
        second = median(lambda: crawl(root, store, PARTITIONS, is_first=False))
        for what, form in [("names, sizes and times", "%s %T@ %p\n"), ("names alone", "%p\n")]:
            listing = statistics.median(seconds(lambda: find(root, form)) for _ in range(RUNS))  # noqa: B023
            print(f"Second crawl: {second:.2f} s; listing {what}: {listing:.2f} s; {second / listing:.2f}x as long")
        write(root, range(PARTITIONS, 10 * PARTITIONS), is_linked=True)
        peaks = [crawl(root, store, 10 * PARTITIONS, is_first) for is_first in (True, False)]
        print(f"Ten times the files: {peaks[0]:.0f} MiB at most, and {peaks[1]:.0f} MiB in a second crawl")


if __name__ == "__main__":
    main()
