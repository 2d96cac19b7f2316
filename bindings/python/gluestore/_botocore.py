"""Answering the clients of botocore and aiobotocore.

A request is taken in a client's `_make_request`, when it has been validated and serialised and before it is signed. That is
above the event by which moto takes requests, so the order of the two mocks does not matter. It also needs no credentials,
whose refresh could use the network.
"""

import asyncio
import functools
import importlib.util
import os
import threading
from collections.abc import Callable
from typing import Any

import botocore.awsrequest
import botocore.client
import botocore.parsers
import botocore.session

from ._errors import Error
from ._view import View

SERVICES = ("glue", "lakeformation")
_CREATING = threading.Lock()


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
    parser = botocore.parsers.create_parser(operation.metadata["protocol"])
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


def _with_defaults(create: Callable[..., Any], current: Callable[[], View | None]) -> Callable[..., Any]:
    """Gives a new client a region and keys if it has none, since botocore would look for keys on the network."""

    @functools.wraps(create)
    def create_client(session: Any, service_name: str, region_name: str | None = None, *more: Any, **named: Any) -> Any:
        if service_name in SERVICES and (view := current()):
            config = named.get("config") or session.get_default_client_config()
            region_name = (
                region_name
                or getattr(config, "region_name", None)
                or session.get_config_variable("region")
                or view.region
            )
            if len(more) <= 4 and not named.get("aws_access_key_id") and session._credentials is None:
                named.update(
                    aws_access_key_id=os.environ.get("AWS_ACCESS_KEY_ID") or "test", aws_secret_access_key="unused"
                )
        return create(session, service_name, region_name, *more, **named)

    return create_client


def intercept(current: Callable[[], View | None]) -> None:
    """From now on Glue's and Lake Formation's clients are answered by the view that `current` gives, if it gives one.

    It is never undone, because someone else may patch the same methods in the meantime.
    """

    def view_for(client: Any) -> View | None:
        return current() if client.meta.service_model.service_name in SERVICES else None

    make_request = botocore.client.BaseClient._make_request

    def answer(client: Any, *request: Any) -> Any:
        view = view_for(client)
        return _answer(view, client, *request) if view else make_request(client, *request)

    botocore.client.BaseClient._make_request = answer
    botocore.session.Session.create_client = _with_defaults(botocore.session.Session.create_client, current)
    if importlib.util.find_spec("aiobotocore") is None:
        return
    aio_client = importlib.import_module("aiobotocore.client").AioBaseClient
    aio_session = importlib.import_module("aiobotocore.session").AioSession
    make_async_request = aio_client._make_request

    async def answer_async(client: Any, *request: Any) -> Any:
        view = view_for(client)
        return await (
            asyncio.to_thread(_answer, view, client, *request) if view else make_async_request(client, *request)
        )

    aio_client._make_request = answer_async
    aio_session.create_client = _with_defaults(aio_session.create_client, current)
