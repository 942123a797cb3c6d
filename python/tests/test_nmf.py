"""polyad.NMF beside the estimator that it replaces."""

import pickle

import numpy as np
import pytest
import scipy.sparse
import sklearn.decomposition
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from polyad import NMF

RANDOM = np.random.default_rng(0)
X = RANDOM.poisson(RANDOM.gamma(0.5, size=(150, 4)) @ RANDOM.gamma(0.5, size=(4, 90))).astype(float)
KL = {"beta_loss": "kullback-leibler", "solver": "mu"}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@parametrize_with_checks([NMF()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def objective(estimator, w):
    h, ratio = estimator.components_, estimator.l1_ratio
    model = w @ h
    loss = np.square(X - model).sum() / 2
    if estimator.beta_loss != "frobenius":
        loss = (X[X > 0] * np.log(X[X > 0] / model[X > 0])).sum() - X.sum() + model.sum()
    alpha_h = estimator.alpha_W if estimator.alpha_H == "same" else estimator.alpha_H
    pairs = ((w, estimator.alpha_W * X.shape[1]), (h, alpha_h * X.shape[0]))
    return loss + sum(
        a * (ratio * m.sum() + (1 - ratio) * np.square(m).sum() / 2) for m, a in pairs
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"init": "nndsvd"},
        {"init": "random", "solver": "mu"},
        KL | {"init": "nndsvdar"},
        {"alpha_W": 0.05, "l1_ratio": 0.4},
        {"alpha_W": 0.1, "alpha_H": 0.01, "l1_ratio": 0.5},
        KL | {"alpha_W": 0.01, "l1_ratio": 1},
    ],
)
def test_it_reaches_the_same_objective_and_transforms_alike(options):
    options = options | {"random_state": 0, "max_iter": 3000, "tol": 1e-7}
    ours, theirs = NMF(4, **options), sklearn.decomposition.NMF(4, **options)
    w = ours.fit_transform(scipy.sparse.csr_array(X))
    assert objective(ours, w) == pytest.approx(objective(theirs, theirs.fit_transform(X)), rel=2e-3)
    assert ours.reconstruction_err_ == pytest.approx(theirs.reconstruction_err_, rel=5e-3)
    np.testing.assert_allclose(ours.transform(X), w, atol=0.01 * w.max())
    np.testing.assert_allclose(ours.inverse_transform(w), w @ ours.components_)


def test_plain_updates_from_a_given_start_give_the_same_product():
    start = {"W": RANDOM.random((150, 3)), "H": RANDOM.random((3, 90))}
    products = []
    for kind in (NMF, sklearn.decomposition.NMF):
        estimator = kind(init="custom", max_iter=15, tol=0, **KL)
        products.append(
            estimator.inverse_transform(
                estimator.fit_transform(X, **{k: v.copy() for k, v in start.items()})
            )
        )
        assert (estimator.n_iter_, estimator.n_components_) == (15, 3)
    np.testing.assert_allclose(*products, atol=1e-3)


@pytest.mark.parametrize(
    "options",
    [{"shuffle": True}, {"beta_loss": 0.5, "solver": "mu"}, {"beta_loss": 1}, {"tol": -1}],
)
def test_what_it_cannot_honour_raises(options):
    with pytest.raises(ValueError):
        NMF(2, **options).fit(X)


def test_an_overshooting_start_kills_no_component():
    assert NMF(4, random_state=0).fit(load_iris().data).components_.any(axis=1).all()


def test_a_small_batch_transforms_alike_in_any_format():
    estimator = NMF(4, random_state=0, **KL).fit(X)
    np.testing.assert_allclose(
        estimator.transform(scipy.sparse.csc_array(X[:9])), estimator.transform(X[:9])
    )


def test_it_works_in_a_grid_search_and_pickles():
    classes = X[:, 0] > np.median(X[:, 0])
    pipeline = make_pipeline(NMF(random_state=0), LogisticRegression())
    search = GridSearchCV(
        pipeline, {"nmf__n_components": [1, 4]}, cv=2, n_jobs=2, error_score="raise"
    )
    search.fit(X, classes)
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))
