"""The evaluations of `polyad eval`. Each returns its results, a baseline and its coverage."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from . import _native
from ._model import Model
from ._modes import Label, Mode
from ._options import Path, Paths, listed, words
from ._tensor import taking_options, tensor
from ._words import Vectors, native_clusters

Report = dict[str, Any]
WORDNET = "/usr/share/wordnet"


def _report(text: str) -> Report:
    return dict(json.loads(text))


def _vectors(source: Vectors | Model) -> _native.Vectors:
    return (source if isinstance(source, Vectors) else Vectors(source))._native


def pseudo(data: Any, rank: int | Sequence[int] | None = None, **options: Any) -> Report:
    """Cross-validated pseudo-disambiguation of verb × subject × object counts."""
    return _report(_native.pseudo(taking_options(data, options), words({"rank": rank, **options})))


def ranking(
    model: Model, test: Any, known: Any = None, predict: Mode | Iterable[Mode] = ()
) -> Report:
    """Mean reciprocal rank and hits at 1, 3 and 10. The tuples of `known` are no rivals."""
    filters = None if known is None else tensor(known)._native
    modes = list(map(model._mode, listed(predict)))
    return _report(model._native.ranking(tensor(test)._native, filters, modes))


def ratings(source: Vectors | Model, files: Paths, **options: Any) -> Report:
    """Spearman's correlation with a file of human ratings."""
    return _report(source._native.ratings(listed(files), words(options)))


def wordnet(
    source: Vectors | Model,
    wordnet: Path = WORDNET,
    pos: str = "noun",
    top: int | Sequence[int] = (1, 3, 5),
    **options: Any,
) -> Report:
    """Wu-Palmer and Lin similarity of each word's nearest neighbours."""
    return _report(_vectors(source).wordnet(wordnet, pos, listed(top), words(options)))


def domains(
    source: Vectors | Model, file: Path, pos: str = "noun", top: int = 10, **options: Any
) -> Report:
    """Topical coherence of each word's nearest neighbours."""
    return _report(_vectors(source).domains(file, pos, top, words(options)))


def clusters(source: Vectors | Model, file: Path, **options: Any) -> Report:
    """Entropy and purity of clusters, for each column of classes in a table."""
    return _report(_vectors(source).clusters(file, words(options)))


def associations(
    source: Vectors | Model, file: Path, min_word_count: float = 50, seed: int = 0
) -> Report:
    """How well cosines tell first, hapax and random free associates apart."""
    return _report(_vectors(source).associations(file, min_word_count, seed))


def mwe(
    pairs: Any, clusters: Iterable[Iterable[Label]], idioms: Path, min_frequency: float = 3
) -> Report:
    """Precision, recall and F of fixed expressions, against a list of idioms."""
    return _report(
        _native.expressions(*native_clusters(pairs, clusters), min_frequency, "combined", idioms)
    )


def senses(
    counts: Any,
    model: Model,
    method: str = "kmeans-nmf",
    wordnet: Path = WORDNET,
    thresholds: Sequence[float] = (0.4, 0.6),
    **options: Any,
) -> Report:
    """Precision and recall of one system's word senses."""
    space = _native.Senses(tensor(counts)._native, model._native)
    return _report(space.find(method, words(options), wordnet, thresholds))
