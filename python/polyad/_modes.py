"""What tensors and models share: named modes, whose rows have labels or only indices."""

import operator
from collections.abc import Sequence
from functools import cached_property
from typing import Any

Label = str | int
Mode = str | int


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
            return range(len(self._modes))[mode]
        if mode not in self.modes:
            raise ValueError(f"there is no mode {mode!r}, only {', '.join(self.modes)}")
        return self.modes.index(mode)

    def _to_native(self, mode: int, label: Any) -> str:
        """The library counts unlabelled rows from 1."""
        if self._modes[mode][2] is not None:
            return str(label)
        return str(operator.index(label) + 1)

    def _from_native(self, mode: int, label: str) -> Label:
        return int(label) - 1 if self._modes[mode][2] is None else label

    def _described(self) -> str:
        return " × ".join(f"{length:,} {name}" for name, length, _ in self._modes)
