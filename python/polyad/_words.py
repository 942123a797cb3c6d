"""Similar words, clusters, fixed expressions and senses."""

import json
from collections.abc import Iterable
from functools import partial
from typing import Any

from . import _native
from ._model import Model
from ._modes import Label, Mode
from ._options import words
from ._tensor import tensor


class Vectors:
    """The labels of one mode as vectors: a model's rows, or the slices of a weighted tensor."""

    def __init__(self, source: Any, mode: Mode = 0, weight: str = "none") -> None:
        self._source = source if isinstance(source, Model) else tensor(source)
        self._mode = self._source._mode(mode)
        if not isinstance(self._source, Model):
            self._native = _native.Vectors.of_tensor(self._source._native, self._mode, weight)
        elif weight == "none":
            self._native = _native.Vectors.of_model(self._source._native, self._mode)
        else:
            raise ValueError("a weight applies to a tensor, but this is a fitted model")

    def _labelled(self, scored: list[tuple[str, float]]) -> list[tuple[Label, float]]:
        return [(self._source._from_native(self._mode, label), score) for label, score in scored]

    def similar(
        self, word: Label, top: int = 10, measure: str = "cosine"
    ) -> list[tuple[Label, float]]:
        """Find a word's nearest others, with their similarities or distances."""
        label = self._source._checked(self._mode, word)
        return self._labelled(self._native.similar(label, top, measure))

    def similarity(self, word: Label, other: Label, measure: str = "cosine") -> float:
        """Compare two words."""
        first, second = (self._source._checked(self._mode, label) for label in (word, other))
        return self._native.similarity(first, second, measure)

    def cluster(self, clusters: int, **options: Any) -> list[list[Label]]:
        """Group the words. Each cluster begins with its most central one."""
        found = self._native.cluster(clusters, words(options))
        return [[label for label, _ in self._labelled(members)] for members in found]


def native_clusters(pairs: Any, clusters: Iterable[Iterable[Label]]) -> tuple[Any, list[list[str]]]:
    matrix = tensor(pairs)
    return matrix._native, [[matrix._to_native(1, noun) for noun in nouns] for nouns in clusters]


def expressions(
    pairs: Any,
    clusters: Iterable[Iterable[Label]],
    *,
    min_frequency: float = 3,
    by: str = "combined",
) -> list[dict[str, Any]]:
    """Rank the entries of a verb × noun matrix as fixed expressions, given clusters of nouns."""
    matrix = tensor(pairs)
    found = _native.expressions(*native_clusters(matrix, clusters), min_frequency, by, None)
    label = matrix._from_native
    return [
        own | {"verb": label(0, own["verb"]), "noun": label(1, own["noun"])}
        for own in json.loads(found)
    ]


def senses(
    counts: Any, model: Model, method: str = "kmeans-nmf", **options: Any
) -> dict[Label, list[list[Label]]]:
    """Find each noun's senses, from nouns × dependencies and the model of `interleave`."""
    matrix = tensor(counts)
    found = _native.Senses(matrix._native, model._native).find(method, words(options), None, [])
    label = partial(matrix._from_native, 0)
    return {
        label(noun): [list(map(label, members)) for members in own]
        for noun, own in json.loads(found).items()
    }
