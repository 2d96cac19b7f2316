"""Glue and Lake Formation for every client in the process."""

import contextvars
import dataclasses
import functools
import inspect
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast, overload

from ._json import Path
from ._store import Store, open

Decorated = TypeVar("Decorated", bound=Callable[..., Any])


@dataclasses.dataclass(eq=False)
class _Started:
    mock: "Mock"
    store: Store
    options: dict[str, Any]
    # The mocks that it was started inside of.
    outer: tuple["_Started", ...]


_STARTED: list[_Started] = []
_STARTING = threading.Lock()
# Those that the running thread or task is inside of.
_ENTERED: contextvars.ContextVar[tuple[_Started, ...]] = contextvars.ContextVar("gluestore.mock_glue", default=())


def _entered() -> tuple[_Started, ...]:
    return tuple(started for started in _ENTERED.get() if started in _STARTED)


def _answering(region: str | None = None) -> Store | None:
    """That of the latest mock, but for one beside the caller's own, which another thread or task has started."""
    own = _entered()[-1:]
    for started in reversed(_STARTED):
        if all(mine is started or mine in started.outer for mine in own):
            if region and "snapshot" in started.options and region != (home := started.store.region):
                warnings.warn(
                    f"the snapshot is in {home}, and a client is in {region}; give mock_glue region={region!r}",
                    stacklevel=5,
                )
            return started.store
    return None


class Mock:
    """What `mock_glue` gives: a context manager and a decorator."""

    def __init__(self, store: Store | None, options: dict[str, Any]) -> None:
        self._store, self._options, self._shares = store, options, True

    def start(self) -> Store:
        """Starts answering clients, and gives the store that does so."""
        from . import _botocore

        outer, store = _entered(), self._store
        if (
            not store
            and self._shares
            and outer
            and self._options in ({}, outer[-1].options)
            and not outer[-1].store._handle.is_inherited()
        ):
            store, options = outer[-1].store, outer[-1].options
        else:
            region = os.environ.get("AWS_DEFAULT_REGION") or os.environ.get("AWS_REGION") or None
            store, options = store or open(**{"region": region, **self._options}), self._options
        started = _Started(self, store, options, outer)
        with _STARTING:
            _botocore.intercept(_answering)
            _STARTED.append(started)
        _ENTERED.set((*outer, started))
        return store

    def stop(self) -> None:
        """Stops answering clients. The store stays open, so that a test can still look at it."""
        with _STARTING:
            own = [started for started in (*_STARTED, *_entered()) if started.mock is self]
            if not own:
                raise RuntimeError("this mock has not been started")
            _STARTED.remove(own[-1])
        _ENTERED.set(_entered())

    def _decorate_test_case(self, case: Any) -> None:
        """Each test starts from a copy of what `setUpClass` left."""
        stores: dict[type, Store] = {}
        run, set_up, tear_down = case.run, case.setUpClass.__func__, case.tearDownClass.__func__

        def set_up_class(own: type) -> None:
            with self as stores[own]:
                set_up(own)

        def inside(own: type, change: Callable[[Store], Store]) -> Mock:
            return Mock(change(stores[own]), self._options) if own in stores else self

        def run_test(test: Any, *args: Any, **named: Any) -> Any:
            with inside(type(test), Store.fork):
                return run(test, *args, **named)

        def tear_down_class(own: type) -> None:
            with inside(own, lambda store: store):
                tear_down(own)

        case.run, case.setUpClass, case.tearDownClass = (
            run_test,
            classmethod(set_up_class),
            classmethod(tear_down_class),
        )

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
            self._decorate_test_case(function)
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
    Inside another `mock_glue`, one without arguments, or with the same ones, shares that one's store.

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
