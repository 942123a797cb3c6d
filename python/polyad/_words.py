"""Similar words, clusters, fixed expressions and senses."""

import json
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from . import _native
from ._defaults import DEFAULTS
from ._model import Model
from ._modes import Label, Mode
from ._options import listed, words
from ._tensor import Tensor, tensor


class Vectors:
    """The labels of one mode as vectors: a model's rows, or the slices of a weighted tensor."""

    def __init__(
        self, source: Any, mode: Mode = 0, weight: str = DEFAULTS["vectors"]["weight"]
    ) -> None:
        self._source = source if isinstance(source, Model) else tensor(source)
        self._mode = self._source._mode(mode)
        if not isinstance(self._source, Model):
            self._native = _native.Vectors.of_tensor(self._source._native, self._mode, weight)
        elif weight == "none":
            self._native = _native.Vectors.of_model(self._source._native, self._mode)
        else:
            raise ValueError("a weight applies to a tensor, but this is a fitted model")

    def _checked(self, word: Label) -> str:
        """Return a word as the library names it, whose errors would number rows from 1."""
        label = self._source._checked(self._mode, word)
        name, _, labels = self._source._modes[self._mode]
        if labels is None and not self._native.has(label):
            raise ValueError(f"{name} {word} has no vector, since its row is empty")
        return label

    def _labelled(self, scored: list[tuple[str, float]]) -> list[tuple[Label, float]]:
        return [(self._source._from_native(self._mode, label), score) for label, score in scored]

    def similar(
        self,
        word: Label,
        top: int = DEFAULTS["similar"]["top"],
        measure: str = DEFAULTS["similar"]["measure"],
    ) -> list[tuple[Label, float]]:
        """Find a word's nearest others, with their similarities or distances."""
        return self._labelled(self._native.similar(self._checked(word), top, measure))

    def similarity(
        self, word: Label, other: Label, measure: str = DEFAULTS["similar"]["measure"]
    ) -> float:
        """Compare two words."""
        return self._native.similarity(self._checked(word), self._checked(other), measure)

    def cluster(self, clusters: int | None = None, **options: Any) -> list[list[Label]]:
        """Group the words, by default in tens. Each cluster begins with its most central one."""
        found = self._native.cluster(clusters, words(options))
        return [[label for label, _ in self._labelled(members)] for members in found]


def native_clusters(
    matrix: Tensor, clusters: Iterable[Iterable[Label]] | None
) -> list[list[str]] | None:
    if clusters is None:
        return None
    return [[matrix._to_native(1, noun) for noun in nouns] for nouns in clusters]


def expressions(
    pairs: Any,
    clusters: Iterable[Iterable[Label]] | None = None,
    *,
    min_frequency: float = DEFAULTS["expressions"]["min_frequency"],
    by: str = DEFAULTS["expressions"]["by"],
    thresholds: float | Sequence[float] = (),
    word: Label | None = None,
) -> list[dict[str, Any]]:
    """Rank the entries of a verb × noun matrix as fixed expressions.

    Without `clusters` of nouns, the nouns are clustered by these verbs. `thresholds` are the least
    A(v→n), R(v→n), A(n→v) and R(n→v), and `word` is a verb or a noun that each must have.
    """
    matrix = tensor(pairs)
    if word is not None and not isinstance(word, str):
        word = matrix._to_native(1, word)
    least = ",".join(map(str, listed(thresholds))) or None
    options = words({"by": by.replace("_", "-"), "thresholds": least, "word": word})
    found = _native.expressions(
        matrix._native, native_clusters(matrix, clusters), min_frequency, options
    )
    label = matrix._from_native
    return [
        own | {"verb": label(0, own["verb"]), "noun": label(1, own["noun"])}
        for own in json.loads(found)
    ]


def senses(
    counts: Any, model: Model, method: str = DEFAULTS["senses"]["method"], **options: Any
) -> dict[Label, list[list[Label]]]:
    """Find each noun's senses, from nouns × dependencies and the model of `interleave`."""
    matrix = tensor(counts)
    found = _native.Senses(matrix._native, model._native).find(method, words(options), None, [])
    label = partial(matrix._from_native, 0)
    return {
        label(noun): [list(map(label, members)) for members in own]
        for noun, own in json.loads(found).items()
    }
