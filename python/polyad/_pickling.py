"""Pickles an object as the bytes of its file, whose format every later release opens."""

import pathlib
import tempfile
import warnings
from collections.abc import Callable
from typing import Any

from ._notes import ReadWarning

NAME = "stored.polyad"


def reduced(read: Callable[[Any], Any], write: Callable[[Any], None]) -> tuple[Any, ...]:
    with tempfile.TemporaryDirectory() as folder:
        write(path := pathlib.Path(folder) / NAME)
        return restored, (read, path.read_bytes())


def restored(read: Callable[[Any], Any], stored: bytes) -> Any:
    # A tensor stays mapped, and Windows cannot remove its file then.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        (path := pathlib.Path(folder) / NAME).write_bytes(stored)
        # The caller has never seen this file.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ReadWarning)
            return read(path)
