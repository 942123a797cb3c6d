"""What users pickled with a release must open in every later one."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest

FIXTURES = Path(__file__).parents[2] / "tests" / "fixtures"


def test_a_pickle_of_format_version_1_opens_whole_and_in_silence():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        stored = pickle.loads((FIXTURES / "objects-v1.pickle").read_bytes())
    tensor, model, nmf = stored["tensor"], stored["model"], stored["nmf"]
    assert tensor.labels == model.labels == [["eat", "read"], ["book", "bread", "fish", "paper"]]
    assert list(tensor.values) == [3, 5, 4, 2]
    assert model.weights == pytest.approx([8, 6]) and len(model.training["restarts"]) == 3
    assert model.score("eat", "fish") == pytest.approx(stored["score"])
    rows = np.array([[3.0, 5, 0, 0], [3, 5, 4, 2]])
    assert nmf.inverse_transform(nmf.transform(rows)) == pytest.approx(rows, abs=1e-3)
