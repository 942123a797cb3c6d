"""Fitted models."""

import html
import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._columns import coded, with_index
from ._defaults import DEFAULTS
from ._modes import HasModes, Label, Mode
from ._options import Path, words
from ._pickling import reduced
from ._tensor import Tensor, taking_options, tensor

Floats = NDArray[np.float32]
NOTEBOOK_FRAMES = 12


class Score(NamedTuple):
    """What a model says about a tuple, or many. Only a KL model has the last two; else NaN."""

    value: Any
    probability: Any
    association: Any


def _is_open(label: Any) -> bool:
    return label is None or isinstance(label, str) and label == "_"


def _is_several(labels: Any) -> bool:
    return isinstance(labels, Iterable) and not isinstance(labels, str)


def _frozen(array: Floats) -> Floats:
    """The arrays are copies, so a change would not reach the model."""
    array.flags.writeable = False
    return array


class Model(HasModes):
    """A sum of components, each a weight times one column of each factor. `fit` makes one."""

    _native: _native.Model

    def __init__(self, native: Any) -> None:
        self._native = native

    @cached_property
    def factors(self) -> list[Floats]:
        """For each mode, labels × rank. Columns sum to 1 for "ntf", and else have length 1."""
        return list(map(_frozen, self._native.factors()))

    @cached_property
    def weights(self) -> Floats:
        """One for each component, falling in size."""
        return _frozen(self._native.weights())

    @cached_property
    def core(self) -> Floats | None:
        """A Tucker model's core."""
        core = self._native.core()
        return None if core is None else _frozen(core)

    @property
    def rank(self) -> int:
        """The number of components."""
        return len(self.weights)

    @cached_property
    def training(self) -> dict[str, Any]:
        """How the model came about: its `options`, `loss`, `gain`, `history` and `stop`."""
        return dict(json.loads(self._native.training()))

    def _by_mode(self, items: Sequence[Any]) -> Iterable[tuple[int, Any]]:
        if len(items) != len(self._modes):
            raise ValueError(f"give a label or None for each of {', '.join(self.modes)}")
        return enumerate(items)

    def _slots(self, labels: Sequence[Label | None]) -> list[str | None]:
        return [
            None if _is_open(label) else self._checked(mode, label)
            for mode, label in self._by_mode(labels)
        ]

    def _checked(self, mode: int, label: Any) -> str:
        native = super()._checked(mode, label)
        if self._modes[mode][2] is None and not self.factors[mode][label].any():
            raise ValueError(f"the model knows nothing of {self.modes[mode]} {label}")
        return native

    def score(self, *labels: Any) -> Score:
        """Score a tuple, as in `score("eat", None, "bone")`. `None` or "_" is summed out.

        An unknown label raises. Given a frame, a list of tuples, or a column for each mode, it
        returns arrays instead, with NaN for each tuple that has an unknown label.
        """
        if len(labels) == 1 and hasattr(labels[0], "columns"):
            frame = with_index(labels[0])
            names = self.modes if set(self.modes) <= set(frame.columns) else frame.columns
            return self._score_columns([frame[name] for name in names])
        if len(labels) == 1 and _is_several(labels[0]):
            rows = labels[0].tolist() if isinstance(labels[0], np.ndarray) else list(labels[0])
            if rows and not _is_several(rows[0]):
                return self.score(*rows)
            for width in set(map(len, rows)):
                self._by_mode(range(width))
            return self._score_columns(
                [list(map(itemgetter(at), rows)) for at in range(len(self._modes))]
            )
        if any(map(_is_several, labels)):
            count = max(len(own) for own in labels if _is_several(own))
            return self._score_columns(
                [list(own) if _is_several(own) else [own] * count for own in labels]
            )
        return Score(*self._native.score(self._slots(labels)))

    def _score_columns(self, columns: Sequence[Any]) -> Score:
        distinct, places = [], []
        for mode, column in self._by_mode(columns):
            codes, labels = coded(column)
            distinct.append(
                [None if _is_open(own) else self._to_native(mode, own) for own in labels]
            )
            places.append(codes)
        return Score(*self._native.score_all(distinct, places).reshape(-1, 3).T)

    def complete(
        self,
        *labels: Label | None,
        top: int = DEFAULTS["complete"]["top"],
        by: str = DEFAULTS["complete"]["by"],
        mode: Mode | None = None,
        known: Any = None,
    ) -> list[tuple[Label, float]]:
        """Rank the fillers of the slot that is `None`, by "value" or by "association".

        Of several open slots, it fills `mode` or the first. The tuples of `known` are left out.
        """
        slots = self._slots(labels)
        wanted = None if mode is None else self._mode(mode)
        left_out = None if known is None else tensor(known)._native
        at, fillers = self._native.complete(slots, wanted, by, left_out, top)
        return [(self._from_native(at, label), score) for label, score in fillers]

    def similar(
        self,
        word: Label,
        *,
        mode: Mode | None = None,
        top: int = DEFAULTS["similar"]["top"],
        measure: str = DEFAULTS["similar"]["measure"],
    ) -> list[tuple[Label, float]]:
        """Find a word's nearest others, in `mode` or else in the first mode that has it."""
        from ._words import Vectors

        if mode is None:
            has_word = [self._has(at, word) for at in range(len(self._modes))]
            mode = _native.choose_mode(self._native, has_word)
        return Vectors(self, mode).similar(word, top, measure)

    def frames(
        self, top: int = DEFAULTS["frames"]["top"]
    ) -> list[dict[str, list[tuple[Label, float]]]]:
        """List each live component's leading labels, by mode."""
        by_mode = [
            [[(labels[row], cell) for row, cell in rows] for rows in components]
            for labels, components in zip(self.labels, self._native.top_rows(top), strict=True)
        ]
        return [dict(zip(self.modes, own, strict=True)) for own in zip(*by_mode, strict=True)]

    def transform(
        self, data: Any, mode: Mode | None = None, **options: Any
    ) -> tuple[Sequence[Label], Floats]:
        """Fold new labels of one mode in. Returns those labels, and a factor row for each.

        The default `mode` is the one with the most new labels, or for an array the first.
        """
        given, at = (
            Tensor(taking_options(data, options)),
            None if mode is None else self._mode(mode),
        )
        if all(labels is None for _, _, labels in given._modes):
            at = at or 0
            # A file is only as long as its largest index, but an array states its shape.
            if hasattr(data, "shape") and not isinstance(data, Tensor):
                self._check_shape(given.shape, at)
        (_, length, labels), rows = self._native.transform(given._native, at, words(options))
        return labels or range(length), rows

    def _check_shape(self, shape: Sequence[int], free: int) -> None:
        for mode, (found, (name, length, _)) in enumerate(zip(shape, self._modes, strict=False)):
            if mode != free and found != length:
                raise ValueError(
                    f"axis {mode} has length {found}, but the model's {name} has length {length}"
                )

    def compare(self, other: "Model") -> dict[str, Any]:
        """Match two models' components. The `score` is 1 if they differ only in order."""
        return dict(json.loads(self._native.compare(other._native)))

    def save(self, path: Path) -> None:
        """Write a safetensors file, which the command reads too."""
        self._native.save(path)

    @staticmethod
    def load(path: Path) -> "Model":
        """Read a model file."""
        return Model(_native.Model.load(path))

    def report(self, path: Path, title: str = "polyad model") -> None:
        """Write one web page, which needs no network or server."""
        self._native.report(path, title)

    def to_pyttb(self) -> Any:
        """Return pyttb's `ktensor`, or for a Tucker model its `ttensor`."""
        import pyttb

        factors = [np.asfortranarray(factor, np.float64) for factor in self.factors]
        if self.core is None:
            return pyttb.ktensor(factors, self.weights.astype(np.float64))
        return pyttb.ttensor(pyttb.tensor(self.core.astype(np.float64)), factors)

    def to_tensorly(self) -> Any:
        """Return TensorLy's `CPTensor`, or for a Tucker model its `TuckerTensor`."""
        import tensorly

        factors = list(map(tensorly.tensor, self.factors))
        if self.core is None:
            return tensorly.cp_tensor.CPTensor((tensorly.tensor(self.weights), factors))
        return tensorly.tucker_tensor.TuckerTensor((tensorly.tensor(self.core), factors))

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(Model.load, self.save)

    def __repr__(self) -> str:
        kind = self.training["options"]["model"]
        return f"<polyad.Model {kind}, rank {self.rank}, {self._described()}>"

    def _repr_html_(self) -> str:
        def row(cells: Iterable[object], tag: str) -> str:
            texts = (html.escape(str(cell)) for cell in cells)
            return "".join(f'<{tag} style="text-align: left">{text}</{tag}>' for text in texts)

        rows = [row(("", "weight", *self.modes), "th")]
        for at, frame in enumerate(self.frames(6)[:NOTEBOOK_FRAMES]):
            lists = (
                ", ".join(f"{label} {cell:.2g}" for label, cell in top) for top in frame.values()
            )
            rows.append(row((at, f"{self.weights[at]:.4g}", *lists), "td"))
        body = "".join(f"<tr>{cells}</tr>" for cells in rows)
        # These classes keep notebooks from reading dollar signs as formulas.
        caption = f"<caption>{html.escape(repr(self)[1:-1])}</caption>"
        return f'<table class="tex2jax_ignore mathjax_ignore">{caption}{body}</table>'


load = Model.load
