"""Glue and Lake Formation for every client in the process."""

import functools
import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast, overload

from ._json import Path
from ._store import Store, open

Decorated = TypeVar("Decorated", bound=Callable[..., Any])

# The mocks that have been started, with their stores. The last one answers.
_STARTED: list[tuple["Mock", Store]] = []
_STARTING = threading.Lock()


def _current() -> Store | None:
    return next((store for _, store in _STARTED[-1:]), None)


@functools.cache
def _intercept() -> None:
    from . import _botocore

    _botocore.intercept(_current)


class Mock:
    """What `mock_glue` gives: a context manager and a decorator."""

    def __init__(self, store: Store | None, options: dict[str, Any]) -> None:
        self._store, self._options = store, options

    def start(self) -> Store:
        """Starts answering clients, and gives the store that does so."""
        with _STARTING:
            _intercept()
            store = self._store or (None if self._options else _current())
            region = os.environ.get("AWS_DEFAULT_REGION") or os.environ.get("AWS_REGION") or None
            store = store or open(**{"region": region, **self._options})
            _STARTED.append((self, store))
        return store

    def stop(self) -> None:
        """Stops answering clients. The store stays open, so that a test can still look at it."""
        with _STARTING:
            own = [at for at, (mock, _) in enumerate(_STARTED) if mock is self]
            if not own:
                raise RuntimeError("this mock has not been started")
            del _STARTED[own[-1]]

    def __enter__(self) -> Store:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __call__(self, function: Decorated) -> Decorated:
        if isinstance(function, type):
            unittest = sys.modules.get("unittest")
            if not (unittest and issubclass(function, unittest.TestCase)):
                raise TypeError(
                    'mock_glue decorates functions and TestCase classes; use @pytest.mark.usefixtures("glue_store")'
                )
            # `run` covers setUp and tearDown too.
            function.run = self(function.run)
            return cast(Decorated, function)

        def call(*args: Any, **named: Any) -> Any:
            with self:
                return function(*args, **named)

        async def call_async(*args: Any, **named: Any) -> Any:
            with self:
                return await function(*args, **named)

        def generate(*args: Any, **named: Any) -> Iterator[Any]:
            with self:
                yield from function(*args, **named)

        if inspect.isasyncgenfunction(function):
            raise TypeError("mock_glue cannot decorate an async generator; write `with gluestore.mock_glue():` in it")
        wrapper: Callable[..., Any] = (
            call_async
            if inspect.iscoroutinefunction(function)
            else generate
            if inspect.isgeneratorfunction(function)
            else call
        )
        return cast(Decorated, functools.wraps(function)(wrapper))


@overload
def mock_glue(function: Decorated, /) -> Decorated: ...
@overload
def mock_glue(
    *, strict: bool = False, snapshot: Path | None = None, store: Store | None = None, **options: Any
) -> Mock: ...
def mock_glue(
    function: Callable[..., Any] | None = None,
    /,
    *,
    strict: bool = False,
    snapshot: Path | None = None,
    store: Store | None = None,
    **options: Any,
) -> Any:
    """Answers every boto3 and aiobotocore client of Glue and Lake Formation, in any thread, from a new store in memory.

    Use it as `with mock_glue() as store:` or as a decorator. Other services are left alone, so it works beside moto.
    Inside another `mock_glue`, one without arguments shares that one's store.

    Args:
        strict: Refuse, fold and page as AWS does.
        snapshot: What the store starts from. It is loaded once, and each test then starts as quickly as an empty one.
        store: An open store to answer from instead.
        options: Any other option of `open`. `region` is by default that of `AWS_DEFAULT_REGION`.
    """
    options |= {name: value for name, value in {"strict": strict, "snapshot": snapshot}.items() if value}
    if function is not None and not callable(function):
        raise TypeError("mock_glue takes its arguments by name, as in mock_glue(snapshot=PATH)")
    if store and options:
        raise TypeError("mock_glue takes either a store or the options for a new one")
    mock = Mock(store, options)
    return mock if function is None else mock(function)
