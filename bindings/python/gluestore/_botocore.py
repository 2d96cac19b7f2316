"""Answering the clients of botocore and aiobotocore.

A request is taken in a client's `_make_request`, when it has been validated and serialised and before it is signed. That is
above the event by which moto takes requests, so the order of the two mocks does not matter. It also needs no credentials,
whose refresh could use the network.
"""

import asyncio
import concurrent.futures
import contextvars
import functools
import importlib.util
import os
import threading
import urllib.parse
from collections.abc import Callable
from typing import Any

import botocore.awsrequest
import botocore.client
import botocore.config
import botocore.parsers
import botocore.session

from ._errors import Error
from ._view import View

SERVICES = ("glue", "lakeformation")
_CREATING = threading.Lock()
# Where the clients go that were made for AWS before the fixture `gluestore_server` set the environment.
server_url: str | None = None

Answering = Callable[[str | None], View | None]


def _answer(
    view: View, client: Any, operation: Any, request: dict[str, Any], _context: object = None
) -> tuple[Any, Any]:
    # Credentials that refresh themselves have `access_key` as a property, which this does not run.
    key = getattr(client._request_signer._credentials, "__dict__", {}).get("access_key") or ""
    status, headers, body = view._target().send(
        operation.name, key, client.meta.region_name or view.region, request["body"]
    )
    http = botocore.awsrequest.AWSResponse(request["url"], status, headers, None)
    http._content = body
    reply = {"status_code": status, "headers": http.headers, "body": body}
    parser = botocore.parsers.PROTOCOL_PARSERS[operation.metadata["protocol"]](
        **client._endpoint._response_parser_factory._defaults
    )
    parsed = parser.parse(reply, operation.output_shape)
    if status >= 300 and (shape := operation.service_model.shape_for_error_code(parsed["Error"]["Code"])):
        parsed.update(parser.parse(reply, shape))
    parsed["ResponseMetadata"]["RetryAttempts"] = 0
    return http, parsed


@functools.cache
def _session() -> Any:
    """One that reads none of the user's profiles. It is kept, since loading a service's model is slow."""
    session = botocore.session.Session(session_vars={"profile": (None, None, None, None)})
    session.set_config_variable("config_file", os.devnull)
    session.set_config_variable("credentials_file", os.devnull)
    session.set_config_variable("defaults_mode", "legacy")
    return session


def client(view: View, service: str, config: Any) -> Any:
    if service not in SERVICES:
        raise Error("InvalidInputException", f"gluestore answers glue and lakeformation, and not {service!r}")
    with _CREATING:
        made = _session().create_client(
            service,
            view.region,
            endpoint_url="http://localhost",
            aws_access_key_id=view.account,
            aws_secret_access_key="unused",
            config=config,
        )
    made._make_request = functools.partial(_answer, view, made)
    return made


def _with_defaults(create: Callable[..., Any], current: Answering) -> Callable[..., Any]:
    """Gives a new client a region and keys if it has none, since botocore would look for keys on the network."""

    @functools.wraps(create)
    def create_client(session: Any, service_name: str, region_name: str | None = None, *more: Any, **named: Any) -> Any:
        if service_name in SERVICES and (view := current(None)):
            config = named.get("config") or session.get_default_client_config()
            region_name = (
                region_name
                or getattr(config, "region_name", None)
                or session.get_config_variable("region")
                or view.region
            )
            # In this mode botocore asks the instance for its region.
            if (
                getattr(config, "defaults_mode", None) or session.get_config_variable("defaults_mode")
            ) == "auto" and not more:
                standard = botocore.config.Config(defaults_mode="standard")
                named["config"] = config.merge(standard) if config else standard
            if len(more) <= 4 and not named.get("aws_access_key_id") and session._credentials is None:
                named.update(
                    aws_access_key_id=os.environ.get("AWS_ACCESS_KEY_ID") or "test", aws_secret_access_key="unused"
                )
        return create(session, service_name, region_name, *more, **named)

    return create_client


def _redirect(request: dict[str, Any]) -> None:
    address = urllib.parse.urlsplit(request["url"])
    if server_url and (address.hostname or "").endswith((".amazonaws.com", ".amazonaws.com.cn", ".api.aws")):
        request["url"] = server_url + address.path


def _view_for(current: Answering, client: Any, request: dict[str, Any]) -> View | None:
    if client.meta.service_model.service_name not in SERVICES:
        return None
    _redirect(request)
    return current(client.meta.region_name)


def _answering(make_request: Callable[..., Any], current: Answering) -> Callable[..., Any]:
    def answer(client: Any, operation: Any, request: dict[str, Any], *more: Any) -> Any:
        view = _view_for(current, client, request)
        return _answer(view, client, operation, request) if view else make_request(client, operation, request, *more)

    return answer


def _answering_async(make_request: Callable[..., Any], current: Answering) -> Callable[..., Any]:
    async def answer(client: Any, operation: Any, request: dict[str, Any], *more: Any) -> Any:
        if not (view := _view_for(current, client, request)):
            return await make_request(client, operation, request, *more)
        context, answering = contextvars.copy_context(), functools.partial(_answer, view, client, operation, request)

        def work() -> Any:
            return context.run(answering)

        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            return work()
        if view._target() is view._handle:
            return await loop.run_in_executor(None, work)
        # Writers that wait for this transaction may have all of the loop's threads.
        own = concurrent.futures.ThreadPoolExecutor(1)
        try:
            return await loop.run_in_executor(own, work)
        finally:
            own.shutdown(wait=False)

    return answer


@functools.cache
def _hooks() -> list[tuple[Any, str, Callable[[Callable[..., Any], Answering], Callable[..., Any]]]]:
    hooks = [
        (botocore.client.BaseClient, "_make_request", _answering),
        (botocore.session.Session, "create_client", _with_defaults),
    ]
    if importlib.util.find_spec("aiobotocore"):
        hooks.append((importlib.import_module("aiobotocore.client").AioBaseClient, "_make_request", _answering_async))
        hooks.append((importlib.import_module("aiobotocore.session").AioSession, "create_client", _with_defaults))
    return list(hooks)


def intercept(current: Answering) -> None:
    """From now on Glue's and Lake Formation's clients are answered by the view that `current` gives for their region, if any.

    It is never undone, because someone else may patch the same methods in the meantime. If theirs undoes it, it is done again.
    """
    for owner, name, wrap in _hooks():
        if getattr(getattr(owner, name), "_of_gluestore", None) is not True:
            hook: Any = wrap(getattr(owner, name), current)
            hook._of_gluestore = True
            setattr(owner, name, hook)
