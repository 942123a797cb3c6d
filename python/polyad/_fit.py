"""What makes models."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import _native
from ._model import Model
from ._options import Path, words
from ._tensor import taking_options, tensor


def fit(
    data: Any,
    rank: int | Sequence[int] | None = None,
    *,
    model: str | None = None,
    loss: str | None = None,
    solver: str | None = None,
    weight: str | None = None,
    smoothing: float | None = None,
    iterations: int | None = None,
    seed: int | None = None,
    device: str | int | None = None,
    init: Model | Path | None = None,
    **options: Any,
) -> Model:
    """Factorize anything that `tensor` takes, on a GPU if there is one and the job is large.

    `model` is "ntf" (the default), "parafac", "tucker" or "svd", and `loss` is "kl" or "frobenius".
    Every option of `polyad fit` that shapes a model is here too, such as `keep`, `min_count`,
    `restarts`, `ensemble` and `tolerance`.
    """
    options |= {"rank": rank, "model": model, "loss": loss, "solver": solver, "weight": weight}
    options |= {"smoothing": smoothing, "iterations": iterations, "seed": seed, "device": device}
    if init is not None and options.get("fix") is not None:
        init = init if isinstance(init, Model) else Model.load(init)
        options["fix"] = init._checked_positions(options["fix"])
    native = taking_options(data, options, to_fit=init is None)
    start, path = (init._native, None) if isinstance(init, Model) else (None, init)
    return Model(_native.fit(native, words(options | {"init": path}), start))


class Tuning(NamedTuple):
    """The best model, fitted to all the data, and how each setting did on the held-out part."""

    model: Model
    best: dict[str, Any]
    trials: list[dict[str, Any]]
    baseline: float


def tune(
    data: Any,
    rank: int | Sequence[int] = (),
    *,
    smoothing: float | Sequence[float] = (),
    held_out: float | None = None,
    validation: Any = None,
    **options: Any,
) -> Tuning:
    """Choose the simplest setting whose held-out score is within a standard error of the best.

    Without ranks or smoothings to try, it searches. `solver`, `l1` and `l2` may be lists too.
    `validation` is data to judge by, in the place of any that is held out.
    """
    if options.pop("init", None) is not None:
        raise ValueError("`init` does not apply to tuning, which tries several ranks")
    if validation is not None and held_out is not None:
        raise ValueError("`held_out` does not apply beside `validation`, which takes its place")
    judged = None if validation is None else taking_options(validation, dict(options))
    native = taking_options(data, options)
    options |= {"rank": rank, "smoothing": smoothing, "held_out": held_out}
    model, outcome = _native.tune(native, judged, words(options))
    found = json.loads(outcome)
    return Tuning(Model(model), found["best"], found["trials"], found["baseline"])


def interleave(
    matrices: Sequence[Any],
    rank: int | None = None,
    iterations: int | None = None,
    **options: Any,
) -> Model:
    """Factorize the three matrices of `count(..., "interleaved")` together."""
    natives = [tensor(matrix)._native for matrix in matrices]
    options |= {"rank": rank, "iterations": iterations}
    return Model(_native.Senses.interleave(natives, words(options)))


def devices() -> list[dict[str, str]]:
    """List what `device=` can name. The first is the one that "auto" takes for large jobs."""
    return list(json.loads(_native.devices()))
