"""Python's values as the native module takes them."""

import base64
import datetime
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

Json = dict[str, Any]
Path = str | os.PathLike[str]
Revision = int | str | datetime.date | datetime.timedelta


def _plain(value: object) -> object:
    if isinstance(value, datetime.datetime):
        # boto3 takes a time without a zone for UTC too.
        return value.replace(tzinfo=value.tzinfo or datetime.timezone.utc).timestamp()
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable):
        return list(value)
    raise TypeError(f"gluestore cannot take a {type(value).__name__}; give a string, a number, a list or a dict")


encode = json.JSONEncoder(default=_plain, allow_nan=False, separators=(",", ":")).encode


def several(values: Path | Iterable[Path]) -> list[Path]:
    return [values] if isinstance(values, str | os.PathLike) else list(values)


def revision_text(revision: Revision) -> str:
    if isinstance(revision, datetime.timedelta):
        return f"{round(revision.total_seconds())}s"
    if isinstance(revision, datetime.datetime):
        return revision.astimezone(datetime.timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return str(revision)


def files(paths: Iterable[Path], database: str | None, table: str | None, variables: Mapping[str, str] | None) -> Json:
    return {"paths": paths, "database": database, "table": table, "variables": variables or {}}
