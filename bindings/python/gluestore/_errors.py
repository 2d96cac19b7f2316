"""The one exception of the package."""

from collections.abc import Sequence
from typing import Any


class Error(Exception):
    """A call that was refused or failed.

    `code` is Glue's name for it, such as `EntityNotFoundException`. Where Glue has none, it is the store's own, such as
    `Damaged`. After a merge that failed with `ConflictException`, `conflicts` lists what the two sides disagree on.
    """

    __module__ = "gluestore"

    def __init__(self, code: str, message: str, conflicts: Sequence[dict[str, Any]] = ()) -> None:
        super().__init__(code, message)
        self.code, self.message, self.conflicts = code, message, list(conflicts)

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"
