"""Reading a catalog."""

import functools
import json
from collections.abc import Mapping
from typing import Any

from ._errors import Error
from ._json import Json, Path, Revision, encode, files, revision_text
from ._native import Handle
from ._partitions import Partitions

_check_members = functools.lru_cache(1024)(Handle.check_members)


class View:
    """A catalog at one commit, as `Store.at` gives it. A `Store` and a `Transaction` have the same methods.

    A revision is a commit's number, a label, a branch, a date, a `datetime`, a `timedelta`, or an age such as `"2h"`.
    """

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def _target(self) -> Handle:
        return self._handle

    def _run(self, command: str, other: Handle | None = None, /, **arguments: object) -> Any:
        return json.loads(self._target().run(encode({command: arguments}), other))

    @property
    def account(self) -> str:
        """The account of its catalog."""
        return self._handle.describe()[0]

    @property
    def region(self) -> str:
        """The region of its catalog."""
        return self._handle.describe()[1]

    @property
    def branch_name(self) -> str:
        """The branch that it is on."""
        return self._handle.describe()[2]

    @property
    def commit(self) -> int:
        """The number of the commit that it reads. An empty store is at commit 0."""
        return self._handle.describe()[3]

    def call(self, operation: str, /, **request: Any) -> Json:
        """Answers one request to Glue or Lake Formation, such as `call("GetTable", DatabaseName="lake", Name="events")`.

        A time is a `datetime` or seconds since the epoch. The answer is Glue's JSON, so its times are such seconds.
        """
        _check_members(operation, tuple(request))
        succeeded, body = self._target().call(operation, encode(request))
        answer: Json = json.loads(body.decode())
        if not succeeded:
            raise Error(answer["__type"], answer["Message"])
        return answer

    def client(self, service: str = "glue", *, config: Any = None) -> Any:
        """A real boto3 client for `"glue"` or `"lakeformation"`, which calls this catalog with no socket."""
        from . import _botocore

        return _botocore.client(self, service, config)

    def sql(
        self,
        statements: str,
        *,
        database: str = "default",
        variables: Mapping[str, str] | None = None,
        message: str | None = None,
    ) -> Json:
        """Runs Athena's or Spark's DDL as one commit, and gives `Commit` and `Answers`. A past commit takes `SHOW` and `DESCRIBE`."""
        answer: Json = self._run("sql", text=statements, database=database, variables=variables or {}, message=message)
        return answer

    def partitions(self, database: str, table: str, where: str = "", *, typed: bool = True) -> Partitions:
        """The partitions of a table that match a Glue expression, such as `"dt >= '2026-08-01'"`.

        In Arrow, keys that are integers, dates or timestamps have that type, and a value that does not fit is null.
        With `typed=False` every key is the string that is stored.
        """
        return Partitions(self._target().partitions(database, table, where), typed)

    def log(self, database: str | None = None, table: str | None = None, *, limit: int | None = None) -> list[Json]:
        """The commits, newest first: all of them, or those of a database or a table, back through its renames."""
        commits: list[Json] = self._run("log", subject={"database": database, "table": table}, limit=limit)
        return commits

    def diff(
        self,
        old: "Revision | View",
        new: "Revision | View | None" = None,
        *,
        database: str | None = None,
        table: str | None = None,
        noise: bool = False,
    ) -> list[Json]:
        """What changed from `old` to `new`, or to this catalog. A side may also be a view or a store, even another one.

        With `noise` it includes times, version ids and statistics.
        """
        old_view, new_view = (
            side if isinstance(side, View) else self.at(side) for side in (old, self if new is None else new)
        )
        changes: list[Json] = new_view._run(
            "diff", old_view._target(), subject={"database": database, "table": table}, noise=noise
        )
        return changes

    def at(self, revision: Revision | None = None) -> "View":
        """The catalog as it was at a revision, or as it is now. The commit is not pruned while the view lives."""
        return View(self._target().at(None if revision is None else revision_text(revision)))

    def audit(
        self,
        *paths: Path,
        database: str | None = None,
        variables: Mapping[str, str] | None = None,
        fail_on: str = "error",
        partial: bool = False,
    ) -> Json:
        """Compares the files, or the catalog, with the governed model. Gives `passed`, `findings`, `waived` and `notes`, and stores nothing."""
        report: Json = self._run(
            "audit", files=files(paths, database, None, variables), fail_on=fail_on, partial=partial
        )
        return report

    def snapshot(self, path: Path, *, secrets: bool = False) -> None:
        """Writes the catalog to one small file, which `open` and `mock_glue` can start from."""
        self._run("snapshot", path=path, secrets=secrets)

    def __repr__(self) -> str:
        try:
            account, region, branch, commit, path = self._handle.describe()
        except Error as error:
            return f"<gluestore.{type(self).__name__}: {error.message}>"
        return (
            f"<gluestore.{type(self).__name__} {path or 'in memory'}, {account} {region}, {branch} at commit {commit}>"
        )
