"""scikit-learn's NMF, fitted by polyad."""

import copy
import warnings
from typing import Any

import numpy as np
import sklearn.decomposition
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from . import _native
from ._fit import fit
from ._model import Model
from ._options import words
from ._tensor import Tensor, tensor

Matrix = NDArray[Any]
LOSSES = {"frobenius": "frobenius", 2: "frobenius", "kullback-leibler": "kl", 1: "kl"}
# `tol` bounds a change over ten iterations, relative to the first error and not to the gain.
TOLERANCE_PER_TOL = 0.01
# Up to this many cells, scikit-learn's own transform is as quick, and it works in f64.
FEW_CELLS = 10_000


def _nndsvd(counts: Tensor, rank: int, seed: int) -> list[Matrix]:
    """The larger of the positive and the negative part of each singular pair."""
    svd = fit(counts, rank, model="svd", tolerance=1e-3, seed=seed)
    parts = [[np.maximum(sign * factor, 0) for factor in svd.factors] for sign in (1, -1)]
    norms = np.array([[np.linalg.norm(factor, axis=0) for factor in part] for part in parts])
    sizes = norms.prod(axis=1)
    scales = np.sqrt(svd.weights * sizes)[:, None] / np.maximum(norms, 1e-30)
    return [
        np.where(
            sizes[0] >= sizes[1], parts[0][mode] * scales[0, mode], parts[1][mode] * scales[1, mode]
        )
        for mode in (0, 1)
    ]


class NMF(sklearn.decomposition.NMF):  # type: ignore[misc]
    """`sklearn.decomposition.NMF` with the same parameters, attributes and objective.

    It runs on a GPU if there is one, and works in f32. The solver "cd" has momentum and moves,
    and components come heaviest first. `shuffle=True` and any `beta_loss` but "frobenius" (2)
    and "kullback-leibler" (1) raise `ValueError`.
    """

    def _options(self, shape: tuple[int, int]) -> dict[str, Any]:
        loss = LOSSES.get(self.beta_loss)
        if loss is None or self.shuffle:
            raise ValueError(
                "polyad supports neither shuffle=True nor a beta_loss other than 1 or 2"
            )
        if self.solver == "cd" and loss == "kl":
            raise ValueError(f"solver 'cd' does not handle beta_loss = {self.beta_loss!r}")
        alpha_h = self.alpha_W if self.alpha_H == "same" else self.alpha_H
        penalties = np.array([shape[1] * self.alpha_W, shape[0] * alpha_h], dtype=float)
        largest = penalties.max()
        return {
            "loss": loss,
            "solver": "auto" if self.solver == "cd" else "mu",
            "smoothing": 0,
            "l1": largest * self.l1_ratio,
            "l2": largest * (1 - self.l1_ratio),
            "penalty_shares": penalties / largest if largest else None,
        }

    def _checked(self, X: Any, *, reset: bool) -> Any:
        formats, types = ("csr", "csc", "coo"), [np.float64, np.float32]
        X = validate_data(self, X, accept_sparse=formats, dtype=types, reset=reset)
        check_non_negative(X, "NMF (input X)")
        return X

    def _start(self, counts: Tensor, rank: int, random: Any, mean: float) -> list[Matrix] | None:
        """Return W and Hᵀ, or `None` for a random start."""
        fits = rank <= min(counts.shape)
        init = self.init or ("nndsvda" if fits else "random")
        if init == "random":
            return None
        if not fits:
            raise ValueError(f"init = {init!r} needs n_components <= min(n_samples, n_features)")
        factors = _nndsvd(counts, rank, 0)
        for factor in factors:
            zeros = factor < 1e-6
            noise = np.abs(random.standard_normal(zeros.sum())) / 100 if init == "nndsvdar" else 0
            factor[zeros] = mean * (1 if init == "nndsvda" else noise)
        return factors

    def _given(self, W: Any, H: Any, shape: tuple[int, int]) -> list[Matrix] | None:
        if self.init != "custom":
            if W is not None or H is not None:
                warnings.warn(
                    "W and H are ignored unless init='custom'", RuntimeWarning, stacklevel=3
                )
            return None
        factors = [check_array(W), check_array(H).T]
        rank = factors[1].shape[1] if self.n_components == "auto" else self.n_components or shape[1]
        if [factor.shape for factor in factors] != [(rows, rank) for rows in shape]:
            raise ValueError(f"W must be {shape[0]} × {rank}, and H {rank} × {shape[1]}")
        return factors

    def fit_transform(self, X: Any, y: Any = None, W: Any = None, H: Any = None) -> Matrix:
        """Learn the components, and return the transformed data."""
        self._validate_params()
        X = self._checked(X, reset=True)
        options, start = self._options(X.shape), self._given(W, H, X.shape)
        asked = None if self.n_components == "auto" else self.n_components
        rank = start[0].shape[1] if start else asked or X.shape[1]
        self.n_components_, self.n_iter_, self.reconstruction_err_ = rank, 1, 0.0
        factors = [np.zeros((rows, rank)) for rows in X.shape]
        if total := X.sum():
            counts, random = tensor(X), check_random_state(self.random_state)
            start = start or self._start(
                counts, rank, random, total / np.prod(X.shape, dtype=float)
            )
            limits = {"iterations": self.max_iter, "tolerance": self.tol * TOLERANCE_PER_TOL}
            init = _model_of(start, options) if start else None
            model = fit(
                counts, rank, init=init, seed=random.randint(2**31 - 1), **options, **limits
            )
            factors = model._native.scaled_factors()
            self._note(model.training)
        self.components_ = factors[1].T.astype(X.dtype, copy=False)
        return factors[0].astype(X.dtype, copy=False)

    def _note(self, training: dict[str, Any]) -> None:
        errors = np.sqrt(2 * np.array(training["history"]))
        self.n_iter_, self.reconstruction_err_ = len(errors), float(np.sqrt(2 * training["loss"]))
        for done in range(10, len(errors) + 1, 10) if self.verbose else ():
            print(f"Iteration {done}, error: {errors[done - 1]:g}")
        if training["stop"] != "converged" and self.tol > 0:
            advice = "Increase it to improve convergence."
            message = f"Maximum number of iterations {self.max_iter} reached. {advice}"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)

    def transform(self, X: Any) -> Matrix:
        """Return the best W for new data, with the components held fixed."""
        check_is_fitted(self)
        checked, components = self._checked(X, reset=False), self.components_
        if np.prod(checked.shape, dtype=float) <= FEW_CELLS:
            # It notes its parameters on the estimator, which a transform must leave as it is.
            own, dense = (
                copy.copy(self),
                checked.toarray() if hasattr(checked, "toarray") else checked,
            )
            own.__dict__.pop("feature_names_in_", None)
            return np.asarray(sklearn.decomposition.NMF.transform(own, dense))
        if not (checked @ components.sum(axis=0)).any():
            return np.zeros((checked.shape[0], len(components)), checked.dtype)
        # A row of ones makes the model's rows come out as those of W.
        ones = np.ones((1, len(components)))
        model = _model_of([ones, components.T], self._options(checked.shape))
        _, rows = model._native.transform(tensor(checked)._native, 0, [])
        return np.asarray(rows, checked.dtype)


def _model_of(factors: list[Matrix], options: dict[str, Any]) -> Model:
    narrow = [np.asarray(factor, np.float32) for factor in factors]
    return Model(_native.model_of(narrow, words(options)))
