"""What tensors and models share: named modes, whose rows have labels or only indices."""

import datetime
import operator
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ._options import listed

Label = str | int
Mode = str | int


def spelled(label: Any) -> str:
    """Return a label as a file would have it: the id 7.0 as 7, and midnight as its date."""
    if isinstance(label, np.datetime64):
        label = label.astype("datetime64[us]").item()
    if isinstance(label, datetime.datetime):
        return str(label).removesuffix(" 00:00:00")
    is_whole = isinstance(label, float | np.floating) and float(label).is_integer()
    return str(int(label) if is_whole else label)


class HasModes:
    _native: Any

    @cached_property
    def _modes(self) -> list[tuple[str, int, list[str] | None]]:
        return list(self._native.modes())

    @property
    def modes(self) -> tuple[str, ...]:
        """The name of each mode."""
        return tuple(name for name, _, _ in self._modes)

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each mode."""
        return tuple(length for _, length, _ in self._modes)

    @property
    def labels(self) -> list[Sequence[Label]]:
        """Each mode's labels in row order. Rows that have none go by their indices, from 0."""
        return [labels or range(length) for _, length, labels in self._modes]

    def _mode(self, mode: Mode) -> int:
        if not isinstance(mode, str):
            order = len(self._modes)
            if not -order <= operator.index(mode) < order:
                raise ValueError(f"there is no mode {mode}; they go from 0 to {order - 1}")
            return operator.index(mode) % order
        if mode not in self.modes:
            raise ValueError(f"there is no mode {mode!r}, only {', '.join(self.modes)}")
        return self.modes.index(mode)

    def _checked_positions(self, modes: Any) -> list[Any]:
        """Check positions here, since the library's error would count them from 1."""
        return [mode if isinstance(mode, str) else self._mode(mode) for mode in listed(modes)]

    def _to_native(self, mode: int, label: Any) -> str:
        """The library counts unlabelled rows from 1."""
        if self._modes[mode][2] is None:
            return str(operator.index(label) + 1)
        is_as_written = isinstance(label, str) or str(label) in self._label_sets[mode]
        return str(label) if is_as_written else spelled(label)

    @cached_property
    def _label_sets(self) -> list[set[str]]:
        return [set(labels or ()) for _, _, labels in self._modes]

    def _has(self, mode: int, label: Any) -> bool:
        _, length, labels = self._modes[mode]
        if labels is None:
            return hasattr(label, "__index__") and 0 <= label < length
        return self._to_native(mode, label) in self._label_sets[mode]

    def _checked(self, mode: int, label: Any) -> str:
        """As `_to_native`, but says in Python's terms that an index is wrong."""
        name, length, labels = self._modes[mode]
        if labels is None and not self._has(mode, label):
            raise ValueError(f"there is no {name} {label!r}; its rows go from 0 to {length - 1}")
        return self._to_native(mode, label)

    def _from_native(self, mode: int, label: str) -> Label:
        return int(label) - 1 if self._modes[mode][2] is None else label

    def _described(self) -> str:
        return " × ".join(f"{length:,} {name}" for name, length, _ in self._modes)
