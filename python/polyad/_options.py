"""Python's arguments in the terms of the command, which defines every option."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]

# These take yes or no. Other options that are true or false are there or not.
ANSWERS = ("header", "wrapped")
# These name modes or columns, which Python counts from 0 and the command from 1.
PLACES = ("modes", "value", "fix", "slots")


def listed(items: Any) -> list[Any]:
    """Return several items as a list, or one item in a list."""
    is_one = isinstance(items, str | bytes | os.PathLike) or not isinstance(items, Iterable)
    return [items] if is_one else list(items)


def words(options: Mapping[str, Any]) -> list[str]:
    """Return options as the command's words. `None` leaves an option at its default."""

    def word(name: str, item: Any) -> str:
        if name in ANSWERS and not isinstance(item, str):
            return "yes" if item else "no"
        if name in PLACES and hasattr(item, "__index__"):
            return str(item + 1)
        return "all" if item is None else str(item)

    given = []
    for name, value in options.items():
        option = "--" + name.replace("_", "-")
        if isinstance(value, bool) and name not in ANSWERS:
            given += [option] * value
        elif value is not None:
            given += [f"{option}={word(name, item)}" for item in listed(value)]
    return given
