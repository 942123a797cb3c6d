"""The evaluations of `polyad eval`. Each returns its results, a baseline and its coverage."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from . import _native
from ._defaults import DEFAULTS
from ._model import Model
from ._modes import Label, Mode
from ._options import Path, Paths, column, listed, words
from ._tensor import taking_options, tensor
from ._words import Vectors, native_clusters

Report = dict[str, Any]


def _report(text: str) -> Report:
    return dict(json.loads(text))


def _words_of(source: Vectors | Model) -> _native.Vectors | _native.Model:
    """Of a model, the library chooses the mode. `Vectors(model, mode)` names it."""
    return (source if isinstance(source, Vectors | Model) else Vectors(source))._native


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


def ratings(
    source: Vectors | Model, files: Paths, *, encoding: str | None = None, **options: Any
) -> Report:
    """Spearman's correlation with a file of human ratings."""
    if options.get("slots") is not None:
        modes = source._source if isinstance(source, Vectors) else source
        options["slots"] = modes._checked_positions(options["slots"])
    rating = column("rating", options.pop("rating", None))
    return _report(_native.ratings(source._native, listed(files), rating, encoding, words(options)))


def wordnet(
    source: Vectors | Model,
    wordnet: Path = DEFAULTS["wordnet"]["wordnet"],
    pos: str = DEFAULTS["wordnet"]["pos"],
    top: int | Sequence[int] = DEFAULTS["wordnet"]["top"],
    **options: Any,
) -> Report:
    """Wu-Palmer and Lin similarity of each word's nearest neighbours."""
    return _report(_native.wordnet(_words_of(source), wordnet, pos, listed(top), words(options)))


def domains(
    source: Vectors | Model,
    file: Path,
    pos: str = DEFAULTS["domains"]["pos"],
    top: int = DEFAULTS["domains"]["top"],
    *,
    encoding: str | None = None,
    **options: Any,
) -> Report:
    """Topical coherence of each word's nearest neighbours."""
    return _report(_native.domains(_words_of(source), file, encoding, pos, top, words(options)))


def clusters(
    source: Vectors | Model, file: Path, *, encoding: str | None = None, **options: Any
) -> Report:
    """Entropy and purity of clusters, for each column of classes in a table."""
    return _report(_native.clusters(_words_of(source), file, encoding, words(options)))


def associations(
    source: Vectors | Model,
    file: Path,
    min_word_count: float = DEFAULTS["associations"]["min_word_count"],
    seed: int = DEFAULTS["associations"]["seed"],
    *,
    encoding: str | None = None,
) -> Report:
    """How well cosines tell first, hapax and random free associates apart."""
    options = words({"min_word_count": min_word_count, "seed": seed})
    return _report(_native.associations(_words_of(source), file, encoding, options))


def mwe(
    pairs: Any,
    clusters: Iterable[Iterable[Label]] | None,
    idioms: Path,
    min_frequency: float = DEFAULTS["expressions"]["min_frequency"],
    *,
    fillers: Sequence[str] = DEFAULTS["mwe"]["fillers"],
    encoding: str | None = None,
) -> Report:
    """Precision, recall and F of fixed expressions, against a list of idioms.

    If `clusters` is `None`, the nouns are clustered by these verbs.
    """
    matrix = tensor(pairs)
    nouns = native_clusters(matrix, clusters)
    return _report(
        _native.mwe(matrix._native, nouns, min_frequency, idioms, listed(fillers), encoding)
    )


def senses(
    counts: Any,
    model: Model,
    method: str = DEFAULTS["senses"]["method"],
    wordnet: Path = DEFAULTS["wordnet"]["wordnet"],
    thresholds: Sequence[float] = DEFAULTS["senses"]["thresholds"],
    **options: Any,
) -> Report:
    """Precision and recall of one system's word senses."""
    space = _native.Senses(tensor(counts)._native, model._native)
    return _report(space.find(method, words(options), wordnet, thresholds))
