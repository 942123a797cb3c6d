"""The installed package, as its users call it."""

import json
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import pyttb
import scipy.sparse
import tensorly

import polyad

SHIPPED = Path(__file__).parents[2] / "datasets/english-svo.tsv.gz"
COLUMNS = {
    "verb": ["read", "eat", "eat", "eat", "skip"],
    "subject": ["child", "dog", "dog", "<b>cat</b>", "nobody"],
    "object": ["book", "bone", "bone", "bone", "nothing"],
    "count": [4, 2, 4, 2, 0],
}
DENSE = np.random.default_rng(0).poisson(1.0, (5, 6, 7)).astype(float)


@pytest.fixture(scope="module")
def frames():
    return polyad.fit(pd.DataFrame(COLUMNS), 2, restarts=4)


def test_every_kind_of_array_gives_the_same_model():
    indices, values = np.nonzero(DENSE), DENSE[DENSE != 0]
    expected = polyad.fit(DENSE, 3, iterations=5)
    for data in [
        DENSE.astype(np.int16, order="F"),
        DENSE.tolist(),
        scipy.sparse.coo_array(DENSE),
        pyttb.tensor(DENSE),
        pyttb.tensor(DENSE).to_sptensor(),
        (indices, values),
        (np.transpose(indices), values),
    ]:
        assert np.array_equal(polyad.fit(data, 3, iterations=5).factors[2], expected.factors[2])
    for matrix in (scipy.sparse.csr_matrix(DENSE[0]), scipy.sparse.csc_array(DENSE[0])):
        assert np.array_equal(polyad.tensor(matrix).values, polyad.tensor(DENSE[0]).values)


def test_frames_are_read_as_files_are(tmp_path):
    pd.DataFrame(COLUMNS).to_csv(path := tmp_path / "a.csv", index=False)
    categories = pd.DataFrame(COLUMNS).astype({"verb": "category"})
    for options in ({}, {"modes": ["object", 0]}, {"modes": [0, 1], "value": "none"}):
        expected = polyad.tensor(path, **options)
        for frame in (pd.DataFrame(COLUMNS), categories, pl.DataFrame(COLUMNS)):
            found = polyad.tensor(frame, **options)
            assert (found.modes, found.labels) == (expected.modes, expected.labels)
            assert np.array_equal(found.values, expected.values)


def test_reading_warns_of_its_choices(tmp_path):
    pd.DataFrame(COLUMNS).to_csv(path := tmp_path / "a.csv", index=False)
    for data, source in [(path, "a.csv: comma-separated"), (pl.DataFrame(COLUMNS), "the table")]:
        for make in (polyad.tensor, lambda data: polyad.fit(data, 1)):
            with pytest.warns(polyad.ReadWarning, match=rf"{source}.* column 3 \(count\)") as seen:
                make(data)
            assert [warning.filename for warning in seen] == [__file__]
    tensor = polyad.tensor(path)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        polyad.tensor(DENSE)
        polyad.fit(pickle.loads(pickle.dumps(tensor)), 1)


def test_columns_count_from_zero(tmp_path):
    frame = pd.DataFrame([["a", "x", 2], ["b", "y", 3]])
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    for data in (frame, path):
        for modes in ([1, 0], np.array([1, 0]), ["1", 0], "1,0"):
            found = polyad.tensor(data, modes=modes, value=2)
            assert (found.labels, found.values.sum()) == ([["x", "y"], ["a", "b"]], 5)
        with pytest.raises(ValueError, match="no column 3; give a number from 0 to 2"):
            polyad.tensor(data, value=3)
    assert polyad.tensor(frame, value=-1).values.sum() == 5
    assert polyad.tensor(frame.set_axis(["a", "b", "none"], axis=1), value=2).values.sum() == 5
    path.write_text("a,x,1999\nb,y,2004\n")
    with pytest.raises(ValueError, match=r'column 2 .* as in value=2, .* value="none"'):
        polyad.tensor(path)


def test_ids_and_dates_have_one_spelling(tmp_path):
    days = pd.to_datetime(["2024-01-01", "2024-01-01", "2024-01-02"])
    visits = pd.DataFrame({"user": [1, 2, 2], "item": [7, 7, 8], "day": days, "count": [3, 1, 2]})
    visits.to_csv(tmp_path / "a.csv", index=False)
    visits.to_parquet(tmp_path / "a.parquet")
    frames = [
        visits.astype({"user": float}),
        visits.set_index(["user", "item"]),
        pl.from_pandas(visits),
    ]
    for data in [tmp_path / "a.csv", tmp_path / "a.parquet", *frames]:
        copy = pickle.loads(pickle.dumps(polyad.tensor(data)))
        assert copy.labels == [["1", "2"], ["7", "8"], ["2024-01-01", "2024-01-02"]]
    model = polyad.fit(visits, 2, restarts=4)
    for frame in frames:
        assert model.score(frame).value == pytest.approx([3, 1, 2], abs=1e-2)
    assert model.score(2.0, 8, days.to_numpy()[2]).value == pytest.approx(2, abs=1e-2)
    assert model.similar(7)[0][0] == "8"


def test_options_mean_what_they_say(tmp_path):
    numbered = pd.DataFrame([["a", "b", "c"], ["d", "e", "f"]])
    assert polyad.tensor(numbered, modes=[0, 1]).labels == [["a", "d"], ["b", "e"]]
    (tmp_path / "a.tsv").write_text("word\tcontext\na\tb\n")
    for answer, entries in (("no", 2), (False, 2), ("yes", 1), (True, 1)):
        assert polyad.tensor(tmp_path / "a.tsv", header=answer).nonzeros == entries
    with pytest.raises(ValueError, match="`weight` does not apply to interleaving"):
        polyad.interleave([numbered[[0, 1]]] * 3, weight="pmi")


def test_a_model_answers(frames):
    assert frames.score("eat", None, "bone").probability == pytest.approx(8 / 12, abs=1e-4)
    with pytest.warns(polyad.NoteWarning, match="1 of 2 tuples"):
        values = frames.score([("eat", "dog", "bone"), ("eat", "cow", "_")]).value
    assert frames.score(["eat"], "dog", np.array(["bone"])).value[0] == values[0]
    assert values[0] == pytest.approx(6, abs=1e-3) and np.isnan(values[1])
    assert frames.score(pl.DataFrame(COLUMNS).head(4)).value[0] == pytest.approx(4, abs=1e-3)
    assert frames.complete("read", "child", None, top=1) == [("book", pytest.approx(4, abs=1e-3))]
    assert frames.similar("dog")[0] == ("<b>cat</b>", pytest.approx(1))
    assert "&lt;b&gt;cat" in frames._repr_html_() and "<b>" not in frames._repr_html_()


def test_notes_are_warnings_in_pythons_terms(frames, tmp_path):
    (ratings := tmp_path / "a.csv").write_text("verb,object,rating\neat,bone,7\neat,book,1\n")
    triples, pairs = polyad.tensor(pd.DataFrame(COLUMNS)), [[5, 0], [0, 4]]
    note, read = polyad.NoteWarning, polyad.ReadWarning
    for category, text, attempt in [
        (note, "`known` adds", lambda: polyad.eval.ranking(frames, triples)),
        (read, "ratings from rating", lambda: polyad.eval.ratings(frames, ratings)),
        (note, "1 of 2 candidates", lambda: polyad.expressions(pairs, [[0]])),
        (note, "see `min_frequency`", lambda: polyad.expressions(pairs, thresholds=[2, 0.5])),
        (note, 'measure="skew"', lambda: polyad.Vectors(pairs).similar(0, measure="kl")),
        (note, "mode mode1", lambda: polyad.fit(DENSE, 2).similar(0)),
    ]:
        with pytest.warns(category, match=text) as warnings:
            attempt()
        assert warnings[-1].filename == __file__


def test_errors_about_words_are_in_pythons_terms(frames):
    for text, attempt in [
        ("fill with None", lambda: frames.complete("eat", "dog", "bone")),
        ("`mode` is not an open slot", lambda: frames.complete("eat", "dog", None, mode=0)),
        (
            "leave out `by`",
            lambda: polyad.fit(DENSE, 2, model="tucker").complete(0, 0, None, by="pmi"),
        ),
        ("`clusters` is 9", lambda: polyad.Vectors(frames).cluster(9)),
        ("mode1 1 has no vector", lambda: polyad.Vectors([[1, 2], [0, 0], [2, 1]]).similar(1)),
        ("`folds` is 1", lambda: polyad.eval.pseudo(DENSE, 2, folds=1)),
    ]:
        with pytest.raises(ValueError, match=text):
            attempt()


def test_words_are_clustered_and_evaluated_as_the_command_does(tmp_path):
    def command(*words):
        line = [Path(sys.executable).with_name("polyad"), *words, "--json"]
        return json.loads(
            subprocess.run(line, capture_output=True, check=True, cwd=tmp_path).stdout
        )

    pairs = polyad.tensor(SHIPPED).cut(keep=[50, None, 200]).select("verb", "object")
    pairs.write(tmp_path / "pairs.tsv")
    assert (
        polyad.expressions(pairs, word="take")[:30]
        == command("mwe", "pairs.tsv", "--word", "take")["results"]
    )
    (idioms := tmp_path / "idioms").write_text("take the place\nmake sense\n")
    assert polyad.eval.mwe(pairs, None, idioms) == command("eval", "mwe", "pairs.tsv", idioms)

    model = polyad.fit(pairs, 5)
    model.save(tmp_path / "model")
    nouns = [f"{noun}\t{at % 3}x\n" for at, noun in enumerate(model.labels[1]) if noun.isalpha()]
    (classes := tmp_path / "classes").write_text("word\tclass\n" + "".join(nouns))
    with pytest.warns(polyad.NoteWarning, match="mode object"):
        assert polyad.eval.domains(model, classes) == command("eval", "domains", "model", classes)
    purity = command("eval", "clusters", "model", classes)["results"][0]["purity"]
    assert polyad.eval.clusters(model, classes)["class"]["purity"] == purity
    assert (
        polyad.eval.clusters(polyad.Vectors(model, "object"), classes)["class"]["purity"] == purity
    )


def test_unlabelled_rows_count_from_zero():
    model = polyad.fit(np.diag([1.0, 5.0]), 2, model="svd")
    assert model.score(1, 1).value == pytest.approx(5)
    assert model.complete(0, None)[0] == (0, pytest.approx(1))
    assert model.frames()[0]["mode1"] == [(1, pytest.approx(1))]
    with pytest.raises(ValueError, match="no mode1 2; its rows go from 0 to 1"):
        model.score(2, 0)
    with pytest.warns(match="left out 1 entry "):
        assert model.transform(polyad.tensor(np.ones((1, 3))))[1].shape == (1, 2)
    found = polyad.expressions([[5, 0], [0, 1]], [[0, 1]])
    assert [(own["verb"], own["noun"]) for own in found] == [(0, 0)]


@pytest.mark.parametrize("kind", ["ntf", "tucker"])
def test_models_convert_and_come_back(kind, tmp_path):
    model = polyad.fit(DENSE, 3, model=kind)
    expected = model.score(1, 2, 3).value
    assert model.to_pyttb().full().data[1, 2, 3] == pytest.approx(expected, rel=1e-5)
    assert tensorly.to_numpy(model.to_tensorly().to_tensor())[1, 2, 3] == pytest.approx(
        expected, rel=1e-4
    )
    model.save(tmp_path / "model")
    for copy in (polyad.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.score(1, 2, 3).value == expected


def test_failures_are_exceptions(frames, tmp_path):
    (rated := tmp_path / "a.csv").write_text("verb,object,rating\neat,bone,7\neat,book,1\n")
    for error, text, attempt in [
        (OSError, "cannot open", lambda: polyad.fit("missing.tsv")),
        (ValueError, "parafac", lambda: polyad.fit(-DENSE)),
        (ValueError, "finite", lambda: polyad.fit(DENSE * np.nan)),
        (ValueError, "from 1 to 1024", lambda: polyad.fit(DENSE, 0)),
        (ValueError, "`loss`.*one of kl, frobenius", lambda: polyad.fit(DENSE, loss="huber")),
        (ValueError, "no mode 3; .* 0 to 2", lambda: polyad.fit(SHIPPED, init=frames, fix=3)),
        (ValueError, "no mode 5; .* 0 to 1", lambda: polyad.Vectors(np.eye(2), 5)),
        (
            ValueError,
            "no column 9; .* from 0",
            lambda: polyad.eval.ratings(frames, rated, rating=9),
        ),
        (ValueError, "not a number$", lambda: polyad.eval.ratings(frames, rated, rating=0)),
        (ValueError, "0 or more$", lambda: polyad.fit(np.eye(2), 1).transform(-np.eye(2))),
        (ValueError, "`init` does not apply", lambda: polyad.tune(DENSE, 2, init=frames)),
        (ValueError, 'value="none"', lambda: polyad.tensor(SHIPPED, value=False)),
        (ValueError, "`restarts` needs a value", lambda: polyad.fit(DENSE, restarts=True)),
        (TypeError, "colour", lambda: polyad.fit(DENSE, colour=1)),
        (TypeError, "cannot make a tensor", lambda: polyad.fit({"a": 1})),
        (ValueError, "integers from 0", lambda: polyad.fit(([[0, -1]], [1.0]))),
        (ValueError, "outside", lambda: polyad.fit(([[0, 5]], [1.0]), shape=(2, 2))),
        (ValueError, "missing cell", lambda: polyad.fit(pd.DataFrame({"a": [None], "b": ["x"]}))),
        (ValueError, 'did you mean "eat"', lambda: frames.score("aet", None, None)),
        (RuntimeError, "no device", lambda: polyad.fit(DENSE, device="abacus")),
    ]:
        with pytest.raises(error, match=text):
            attempt()


def test_ctrl_c_from_another_thread_stops_a_fit():
    # A shell ignores the signal for a job in the background, and the fit would never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The timer can run only because the fit has released the GIL.
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        polyad.fit(SHIPPED, 50, iterations=10**9, tolerance=0, device="cpu")
    assert polyad.fit(DENSE, 2).rank == 2


def fitted_rank(rank):
    return polyad.fit(DENSE, rank, device="cpu").rank


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_can_fit():
    fitted_rank(1)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fitted_rank, [2]).get(60) == 2


def test_counting_tuning_and_evaluations_are_reachable(tmp_path):
    (tmp_path / "a.txt").write_text("Dogs chase cats. Dogs chase cars.")
    counts = polyad.count(tmp_path, "window", window=1, side="right", wrapped=False)
    assert counts.cut(min_count=2).labels == [["dogs"], ["chase"]]
    assert counts.weighted("binary").values.sum() == 3

    triples = polyad.tensor(SHIPPED).cut(keep=[50, 200, None])
    tuning = polyad.tune(triples, [2, 4], smoothing=0.1, iterations=10)
    assert tuning.model.rank == tuning.best["rank"] and len(tuning.trials) == 2
    table = polyad.eval.pseudo(triples, 2, folds=2, methods=["frequency", "kl"], iterations=10)
    assert [result["method"] for result in table["results"]] == ["frequency", "kl"]
    assert polyad.eval.ranking(tuning.model, triples, predict="object")["coverage"] == 1

    pairs = triples.select("verb", "object")
    nouns = polyad.Vectors(pairs, "object", "pmi")
    best = polyad.expressions(pairs, nouns.cluster(100, method="kmeans"))[:5]
    assert ("take", "care") in [(found["verb"], found["noun"]) for found in best]
    matrices = [pairs, triples.select("verb", "subject"), triples.select("object", "subject")]
    assert polyad.senses(pairs, polyad.interleave(matrices, 4, 10), clusters=5)["take"]


def test_the_command_is_installed_and_agrees(tmp_path):
    command = [Path(sys.executable).with_name("polyad"), "fit", SHIPPED, "--rank", "3", "--json"]
    report = json.loads(
        subprocess.run(command, capture_output=True, check=True, cwd=tmp_path).stdout
    )
    assert report["loss"] == polyad.fit(SHIPPED, 3).training["loss"]
    assert subprocess.run([*command, "--rank", "0"], capture_output=True).returncode == 2


def test_transform_refuses_an_array_of_another_width():
    counts = np.random.default_rng(0).poisson(2, (30, 12))
    model = polyad.fit(counts, 2)
    assert model.transform(counts[:5])[1].shape == (5, 2)
    for wrong in (counts[:, :11], scipy.sparse.csr_array(np.c_[counts, counts])):
        with pytest.raises(ValueError, match="axis 1 has length .*, but .* has length 12"):
            model.transform(wrong)


def test_tuning_searches_penalties_and_takes_validation_data():
    random = np.random.default_rng(0)
    rates = np.kron(np.eye(3), np.ones((20, 15))) + 0.02
    train, valid = random.poisson(rates), random.poisson(rates)
    tuning = polyad.tune(train, [2, 3, 6], loss="frobenius", l2=[0.1, 1e4], validation=valid)
    assert len(tuning.trials) == 6
    assert (tuning.best["rank"], tuning.best["l2"]) == (3, 0.1)
    assert tuning.best["score"] - tuning.baseline > 2 * tuning.best["standard_error"] > 0
    assert tuning.model.training["options"]["l2"] == 0.1
