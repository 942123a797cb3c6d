"""Sparse tensors with labels."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _columns, _native
from ._modes import HasModes, Mode
from ._options import Path, Paths, listed, reading, words
from ._pickling import reduced

READING = ("modes", "value", "header", "separator", "decimal", "encoding", "index_base", "labels")


class Tensor(HasModes):
    """A sparse tensor, in which an absent entry is a zero. `tensor` and `count` make one."""

    _native: _native.Tensor

    def __init__(self, native: Any) -> None:
        self._native = native

    @property
    def nonzeros(self) -> int:
        """The number of entries."""
        return self._native.nonzeros()

    @property
    def indices(self) -> tuple[NDArray[np.uint32], ...]:
        """For each mode, each entry's row."""
        return tuple(self._native.indices())

    @property
    def values(self) -> NDArray[np.float64]:
        """Each entry's value."""
        return self._native.values()

    def cut(
        self, *, min_count: float | None = None, keep: int | Sequence[int | None] | None = None
    ) -> "Tensor":
        """Drop small entries, and keep only the most frequent labels of each mode."""
        return Tensor(self._native.treated(words({"min_count": min_count, "keep": keep})))

    def weighted(self, weight: str) -> "Tensor":
        """Apply "binary", "log", "entropy", "log-entropy", "pmi" or "log-pmi"."""
        return Tensor(self._native.treated(words({"weight": weight})))

    def select(self, *groups: Mode | Sequence[Mode]) -> "Tensor":
        """Keep these modes and sum the others out. A list of modes is joined into one."""
        return Tensor(self._native.regroup([list(map(self._mode, listed(g))) for g in groups]))

    def write(self, path: Path, format: str | None = None) -> None:
        """Write a file, in the format that its name asks for."""
        self._native.write(path, format)

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(tensor, self.write)

    def __repr__(self) -> str:
        return f"<polyad.Tensor {self._described()}, {self.nonzeros:,} entries>"


def tensor(data: Any, *, shape: Sequence[int] | None = None, **options: Any) -> Tensor:
    """Make a tensor, summing repeated tuples.

    `data` is a path or a list of paths, a pandas or polars frame of labels, a SciPy sparse matrix
    or COO array, a NumPy array, a pyttb tensor, or `(indices, values)`, which may have a `shape`.
    Files and frames take the reading options, such as `modes` and `value`. A `ReadWarning` says
    how they were read.
    """
    return _tensor(data, shape, options, None)


def _tensor(
    data: Any, shape: Sequence[int] | None, options: dict[str, Any], fit: list[str] | None
) -> Tensor:
    paths = data if isinstance(data, list | tuple) else [data]
    are_paths = paths and all(isinstance(path, str | os.PathLike) for path in paths)
    if shape is not None and not (isinstance(data, tuple) and not are_paths):
        raise TypeError("a shape goes with (indices, values) only")
    if are_paths:
        return Tensor(_native.Tensor.read(paths, reading(options), fit))
    if hasattr(data, "columns"):
        return Tensor(_columns.of_frame(data, options))
    if options:
        raise TypeError(f"{', '.join(options)}: such options apply to files and frames only")
    return data if isinstance(data, Tensor) else Tensor(_columns.of_array(data, shape))


def taking_options(data: Any, options: dict[str, Any], *, to_fit: bool = False) -> _native.Tensor:
    """As `tensor`, taking the options that it uses out of `options`.

    If the others are those of a fit, its GPU starts while a file is read.
    """
    own = {name: options.pop(name) for name in READING if name in options}
    shape = options.pop("shape", None)
    return _tensor(data, shape, own, words(options) if to_fit else None)._native


def count(corpus: Paths, context: str | None = None, **options: Any) -> Any:
    """Count words in their contexts, in files or folders of plain text or CoNLL-U.

    Without a `context` it counts verb × subject × object. Returns a `Tensor`, or for the context
    "interleaved" a list of three.
    """
    made = _native.Tensor.count(listed(corpus), words({"context": context, **options}))
    return Tensor(made[0]) if len(made) == 1 else list(map(Tensor, made))
