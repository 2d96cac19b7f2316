"""maturin's build backend, with the three programs added to the wheel. maturin builds either a module or programs."""

import argparse
import contextlib
import json
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import maturin
from maturin import (  # noqa: F401
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
)

# pyproject.toml names it too. What is in its `scripts` is installed on the path.
DATA = Path("bindings/python/gluestore.data")


@contextlib.contextmanager
def _data_folder() -> Iterator[Path]:
    (DATA / "scripts").mkdir(parents=True, exist_ok=True)
    try:
        yield DATA / "scripts"
    finally:
        shutil.rmtree(DATA)


@contextlib.contextmanager
def _programs(settings: Any) -> Iterator[None]:
    if not shutil.which("cargo"):
        raise RuntimeError("building gluestore needs Rust 1.95 or later, with cargo on the path")
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--target")
    target = parser.parse_known_args(maturin.get_maturin_pep517_args(settings))[0].target
    # With the module's package selected too, the library gets the same features as maturin will give it.
    command = ["cargo", "build", "--release", "--locked", "--bins", "-p", "gluestore", "-p", "gluestore-python"]
    command += ["--target", target] if target else []
    messages = subprocess.check_output([*command, "--message-format", "json-render-diagnostics"], text=True)
    with _data_folder() as scripts:
        for line in messages.splitlines():
            if program := json.loads(line).get("executable"):
                shutil.copy(program, scripts)
        yield


def build_wheel(wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None) -> str:
    with _programs(config_settings):
        return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))


def build_editable(wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None) -> str:
    with _programs(config_settings):
        return str(maturin.build_editable(wheel_directory, config_settings, metadata_directory))


def build_sdist(*args: Any, **named: Any) -> str:
    with _data_folder():
        return str(maturin.build_sdist(*args, **named))
