"""Pickles an object as the bytes of its file, whose format every later release opens."""

import pathlib
import tempfile
from collections.abc import Callable
from typing import Any

NAME = "stored.polyad"


def reduced(read: Callable[[Any], Any], write: Callable[[Any], None]) -> tuple[Any, ...]:
    with tempfile.TemporaryDirectory() as folder:
        write(path := pathlib.Path(folder) / NAME)
        return restored, (read, path.read_bytes())


def restored(read: Callable[[Any], Any], stored: bytes) -> Any:
    # A tensor stays mapped, and Windows cannot remove its file then.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        (path := pathlib.Path(folder) / NAME).write_bytes(stored)
        return read(path)
