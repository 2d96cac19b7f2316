"""The partitions of a table."""

import json
from collections.abc import Iterator

from ._json import Json
from ._native import Query


class Partitions:
    """The partitions of a table at one commit, in the order of their typed keys. They can be read any number of times.

    Iterating gives dicts, as `GetPartitions` does. It is also an Arrow stream, so `pyarrow.table(partitions)`,
    `pandas.DataFrame.from_arrow(partitions)`, `polars.DataFrame(partitions)` and DuckDB's `FROM partitions` take it.
    That has a column for each key, and then `Location`, `CreationTime` and `Parameters`.
    """

    def __init__(self, query: Query, typed: bool) -> None:
        self._query, self._typed = query, typed

    def __iter__(self) -> Iterator[Json]:
        batches = self._query.batches()
        while batch := json.loads(batches.read()):
            yield from batch

    def count(self) -> int:
        """How many there are. Without a filter it reads none of them."""
        return self._query.count()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._query.arrow_stream(self._typed)
