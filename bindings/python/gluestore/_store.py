"""Opening and changing a store."""

import contextlib
import contextvars
import os
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from ._errors import Error
from ._json import Json, Path, Revision, encode, files, revision_text, several
from ._native import Handle
from ._view import View

# The transactions that the running thread or task has begun.
_BEGUN: contextvars.ContextVar[tuple["Transaction", ...]] = contextvars.ContextVar("gluestore", default=())


_FILES: "weakref.WeakKeyDictionary[Store, os.stat_result]" = weakref.WeakKeyDictionary()


def _close_inherited_files() -> None:
    """A lock lasts while any process has its file open, so a child would keep those of a parent that has died."""
    stores = list(_FILES.values())
    _FILES.clear()
    for descriptor in map(int, os.listdir("/dev/fd") if stores else []):
        with contextlib.suppress(OSError):
            if any(os.path.samestat(os.fstat(descriptor), store) for store in stores):
                os.close(descriptor)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_files)


class _Writable(View):
    def restore(
        self, to: Revision, database: str | None = None, table: str | None = None, *, message: str | None = None
    ) -> Json:
        """Brings back the catalog, a database or a table as it was at a revision, as a new commit."""
        report: Json = self._run(
            "restore", to=revision_text(to), subject={"database": database, "table": table}, message=message
        )
        return report


class Transaction(_Writable):
    """The changes of a `with store.transaction()` block. It reads its own writes."""

    def __init__(self, store: "Store", message: str) -> None:
        super().__init__(store._handle.begin(message))
        self._store, self._is_open, self._thread = store, True, threading.get_ident()
        #: After the block, the number of its commit. It stays `None` if nothing was stored.
        self.committed: int | None = None
        store._transactions.add(self)

    def _end(self, commits: bool) -> None:
        if not self._is_open and not commits:
            return
        self._is_open = False
        self._store._transactions.discard(self)
        self.committed = self._handle.end(commits)


class Store(_Writable):
    """One catalog of an open store, on one branch. Any number of threads may use it at once.

    A method that makes a commit returns once that is durable, and its report has the number as `Commit`. That is `None` if
    nothing changed.
    """

    def __init__(self, handle: Handle, owner: "Store | None" = None) -> None:
        super().__init__(handle)
        self._owner = owner
        self._transactions: set[Transaction] = owner._transactions if owner else set()

    def _transaction(self) -> Transaction | None:
        return next((begun for begun in _BEGUN.get() if begun._store is self and begun._is_open), None)

    def _target(self) -> Handle:
        return (self._transaction() or self)._handle if self._transactions else self._handle

    def __enter__(self) -> "Store":  # noqa: PYI034, since Python 3.10 has no Self
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Rolls back what is open, and closes the store. On what `branch` and `on_branch` give, it does nothing."""
        if self._owner is None:
            for transaction in list(self._transactions):
                with contextlib.suppress(Error):
                    transaction._end(commits=False)
            _FILES.pop(self, None)
            self._handle.close()

    @contextlib.contextmanager
    def transaction(self, message: str = "transaction") -> Iterator[Transaction]:
        """Makes one commit of a block, or none if it raises. Other writers wait meanwhile, so keep it short.

        All that this thread or task does through the store is part of it, and so are the calls of its boto3 clients.
        """
        if self._transaction() or any(other._thread == threading.get_ident() for other in list(self._transactions)):
            raise Error(
                "InvalidInputException",
                "this thread has a transaction open, so another would wait for ever; use that one",
            )
        transaction = Transaction(self, message)
        try:
            _BEGUN.set((*_BEGUN.get(), transaction))
            yield transaction
        except BaseException:
            with contextlib.suppress(Error):
                transaction._end(commits=False)
            raise
        else:
            transaction._end(commits=True)
        finally:
            _BEGUN.set(tuple(begun for begun in _BEGUN.get() if begun._is_open))

    def import_(
        self,
        path: Path,
        *more: Path,
        database: str | None = None,
        table: str | None = None,
        variables: Mapping[str, str] | None = None,
        prune: bool = False,
        message: str | None = None,
    ) -> Json:
        """Stores files or folders as one commit: the AWS CLI's JSON, DDL, templates, Terraform's files or a snapshot."""
        report: Json = self._run(
            "import", files=files([path, *more], database, table, variables), prune=prune, message=message
        )
        return report

    def crawl(
        self,
        location: Path,
        *,
        database: str,
        table: str | None = None,
        exclude: str | Iterable[str] = (),
        prune: bool = False,
        message: str | None = None,
    ) -> Json:
        """Finds the tables and partitions in a folder or in `s3://bucket/prefix`, and stores them as one commit."""
        report: Json = self._run(
            "crawl",
            location=location,
            database=database,
            table=table,
            exclude=several(exclude),
            prune=prune,
            message=message,
        )
        return report

    def label(self, name: str, at: Revision | None = None, *, force: bool = False) -> None:
        """Names a commit, by default the latest, and keeps it from being pruned. Moving a label takes `force`."""
        self._run("label", name=name, force=force, at=None if at is None else revision_text(at))

    def branch(self, name: str, at: Revision | None = None) -> "Store":
        """Creates a branch, by default at the latest commit, and gives the store on it."""
        self._run("branch", name=name, at=None if at is None else revision_text(at))
        return self.on_branch(name)

    def on_branch(self, name: str) -> "Store":
        """The store on a branch that exists."""
        return Store(self._handle.on_branch(name), self._owner or self)

    def branches(self) -> list[Json]:
        """`main`, and then the others in name order."""
        branches: list[Json] = self._run("branches")
        return branches

    def delete_branch(self, name: str) -> None:
        """Deletes a branch, merged or not."""
        self._run("delete_branch", name=name)

    def merge(
        self, source: "Revision | Store", *, prefer: Literal["ours", "theirs"] | None = None, message: str | None = None
    ) -> Json:
        """Merges a branch into this one. A conflict that `prefer` does not settle raises `Error`, and stores nothing."""
        if isinstance(source, Store) and (source._owner or source) is not (self._owner or self):
            raise Error("InvalidInputException", "only a branch of the same store can be merged")
        name = source.branch_name if isinstance(source, Store) else revision_text(source)
        report: Json = self._run("merge", source=name, prefer=prefer, message=message)
        if conflicts := report.pop("Conflicts"):
            advice = "make the two sides agree" + ("" if prefer else ", or give prefer")
            raise Error(
                "ConflictException", f"nothing was stored, because of the conflicts in .conflicts; {advice}", conflicts
            )
        return report

    def import_model(
        self,
        *paths: Path,
        database: str | None = None,
        variables: Mapping[str, str] | None = None,
        message: str | None = None,
    ) -> Json:
        """Governs the new tables and columns in the files, or in the catalog, so that `audit` notices when they drift."""
        report: Json = self._run("import_model", files=files(paths, database, None, variables), message=message)
        return report

    def fork(self) -> "Store":
        """A private copy in memory, history and all, on which a change can be tried."""
        if self._transaction():
            raise Error("InvalidInputException", "a fork has only commits, so make it before or after the transaction")
        return Store(self._handle.fork())


def open(
    path: Path | None = None,
    *,
    snapshot: Path | None = None,
    strict: bool = False,
    account: str | None = None,
    region: str | None = None,
    branch: str | None = None,
    read_only: bool = False,
    busy_timeout: float | None = None,
    keys: Path | None = None,
    warehouse: Path | Iterable[Path] = (),
    data: Path | Iterable[Path] = (),
) -> Store:
    """Opens or creates the store at `path`, or makes one in memory.

    Args:
        snapshot: What a store in memory starts from: a snapshot, or any other file that `import_` reads. It is loaded once in a process.
        strict: Refuse, fold and page as AWS does.
        account: The catalog's account. The default is 123456789012.
        region: The catalog's region. The default is us-east-1.
        branch: A branch to work on, in place of `main`.
        read_only: Never change the file.
        busy_timeout: How many seconds a write waits for another one. The default is 10.
        keys: The file of keys that encrypt connection passwords. The default is the store's path and `.keys`.
        warehouse: Folders or `s3://bucket/prefix` for Iceberg metadata. New tables go in the first.
        data: Folders, `s3://bucket/prefix` or `s3://bucket=FOLDER` that `StartCrawler` may read.
    """
    options = {
        "snapshot": snapshot,
        "strict": strict,
        "account": account,
        "region": region,
        "branch": branch,
        "readOnly": read_only,
        "busyTimeout": busy_timeout,
        "keys": keys,
        "warehouse": several(warehouse),
        "data": several(data),
    }
    store = Store(Handle(path, encode(options)))
    if path is not None and os.path.isfile(path):
        _FILES[store] = os.stat(path)
    return store
