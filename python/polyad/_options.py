"""Python's arguments in the terms of the command, which defines every option."""

import operator
import os
from collections.abc import Iterable, Mapping
from typing import Any

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]

# These take yes or no. Other options that are true or false are there or not.
ANSWERS = ("header", "wrapped")
# These name modes or columns, which Python counts from 0 and the command from 1.
PLACES = ("fix", "slots")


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


def column(name: str, item: Any, width: int | None = None) -> int | str | None:
    """Return the column that an option names.

    An integer is a position, even where the columns' names are numbers too. In a table whose
    `width` is known, a negative one counts from the end.
    """
    if isinstance(item, bool):
        hint = '; pass value="none" to count each row as 1' if name == "value" else ""
        raise ValueError(f"`{name}` cannot be {item}: it names a column{hint}")
    if not hasattr(item, "__index__"):
        return None if item is None else str(item)
    position = operator.index(item)
    if width is not None and -width <= position < 0:
        return position + width
    if position < 0:
        raise ValueError(f"`{name}` cannot be {position}: columns count from 0")
    return position


def reading(
    options: Mapping[str, Any], width: int | None = None
) -> tuple[list[int | str], int | str | None, list[str]]:
    """Return the modes, the column of values, and the other options of reading as words."""

    def columns(name: str) -> list[int | str]:
        found = (column(name, item, width) for item in listed(options.get(name)))
        return [item for item in found if item is not None]

    modes, values = columns("modes"), columns("value")
    if len(values) > 1:
        raise ValueError("`value` is not valid: it takes one column")
    others = {name: given for name, given in options.items() if name not in ("modes", "value")}
    return modes, values[0] if values else None, words(others)
