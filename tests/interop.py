"""What polyad reads and writes, against the libraries that users have at the other end."""

import decimal
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
import pyttb
import scipy.io
import scipy.sparse
import scipy.sparse.linalg
from gensim.models import KeyedVectors
from safetensors import safe_open
from safetensors.numpy import load_file
from sklearn.decomposition import non_negative_factorization

ROOT = Path(__file__).parent.parent
POLYAD = Path(os.environ.get("POLYAD", ROOT / "target/debug/polyad")).resolve()
TABLE = (
    "verb\tsubject\tobject\tcount\n"
    'eat\tdog\tbone\t3\ngive up\tcat\t"fish"\t2\nread\tchild\tcafé\t5\n'
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.tsv").write_text(TABLE, encoding="utf-8")


def attempt(command):
    return subprocess.run([POLYAD, *command.split()], capture_output=True, text=True)


def polyad(command):
    done = attempt(f"{command} --json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def as_read(name):
    polyad(f"convert {name} -o read.sptensor")
    return pyttb.import_data("read.sptensor").full().data


def counts(*shape):
    return np.random.default_rng(0).poisson(0.8, shape)


@pytest.mark.parametrize(
    "dtype", ["f8", "f4", "f2", ">f8", "i8", "i4", "i2", "i1", "u8", "u1", "?"]
)
@pytest.mark.parametrize("order", "CF")
def test_dense_numpy_arrays_are_read(dtype, order):
    array = counts(3, 4, 5).astype(dtype, order=order)
    np.save("a.npy", array)
    np.savez_compressed("a.npz", array)
    assert np.array_equal(as_read("a.npy"), array)
    assert np.array_equal(as_read("a.npz"), array)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize(
    ("kind", "shape"),
    [
        ("csr_matrix", (6, 9)),
        ("csc_array", (6, 9)),
        ("coo_array", (6, 9)),
        ("coo_array", (3, 4, 5)),
    ],
)
def test_scipy_sparse_arrays_are_read(kind, shape, compressed):
    array = counts(*shape)
    scipy.sparse.save_npz("a.npz", getattr(scipy.sparse, kind)(array), compressed)
    assert np.array_equal(as_read("a.npz"), array)


def test_matrix_market_and_toolbox_files_are_read():
    square = counts(5, 5)
    for array in (square, square + square.T, square - square.T):
        for form in (array, scipy.sparse.coo_array(array)):
            scipy.io.mmwrite("a.mtx", form)
            assert np.array_equal(as_read("a.mtx"), array)
    dense = pyttb.tensor(counts(2, 3, 4).astype(float))
    model = pyttb.ktensor([counts(rows, 2) + 1.0 for rows in (2, 3, 4)], np.array([2.0, 3.0]))
    for data in (dense, dense.to_sptensor(), model):
        pyttb.export_data(data, "a.tns")
        assert np.array_equal(as_read("a.tns"), data.full().data)


@pytest.mark.parametrize("compression", ["none", "snappy", "zstd", "gzip", "lz4", "brotli"])
def test_parquet_is_read_like_a_table(compression):
    columns = {"user_id": [7, 7, 9, 7], "item": ["a", "b", "a", "a"], "rating": [1.5, 2, 3, 1]}
    pa.parquet.write_table(pa.table(columns), "a.parquet", 2, compression=compression)
    assert attempt("convert a.parquet").stdout == (
        "user_id\titem\tvalue\n7\ta\t2.5\n7\tb\t2\n9\ta\t3\n"
    )


def test_parquet_columns_of_every_type_become_text():
    rows = 12_000
    columns = {
        "day": pa.array([19_000] * rows, pa.date32()),
        "tags": pa.array([["x", "y"]] * rows),
        "id": pa.array([7.0, 8.0] * (rows // 2)),
        "word": pa.array([" é "] * rows).dictionary_encode(),
        "price": pa.array([decimal.Decimal("0.25")] * rows, pa.decimal128(5, 2)),
        "note": pa.array([None, "x"] * (rows // 2)),
    }
    pa.parquet.write_table(pa.table(columns), "a.parquet", 7000)
    assert attempt("convert a.parquet --modes day,id,word --value price").stdout == (
        "day\tid\tword\tcount\n2022-01-08\t7\té\t1500\n2022-01-08\t8\té\t1500\n"
    )


def test_bad_arrays_are_refused():
    np.save("nan.npy", np.array([[1, np.nan]]))
    np.save("text.npy", np.array([["a"]]))
    np.save("vector.npy", np.ones(3))
    pa.parquet.write_table(pa.table({"a": ["x", None], "b": ["y", "z"]}), "null.parquet")
    for name, cells in {"latin": [b"x", b"\xe9"], "split": [b"\xc3", b"\xa9"]}.items():
        table = pa.table({"a": pa.array(cells).view(pa.string()), "b": ["y", "z"]})
        pa.parquet.write_table(table, f"{name}.parquet")
    refusals = {
        "latin.parquet": "not UTF-8",
        "split.parquet": "not UTF-8",
        "nan.npy": "finite",
        "text.npy": "real numbers",
        "vector.npy": "2 modes",
        "null.parquet": "line 2",
    }
    np.save("whole.npy", counts(30, 30))
    scipy.sparse.save_npz("whole.npz", scipy.sparse.csr_array(counts(30, 30)))
    for whole in map(Path, ("whole.npy", "whole.npz", "null.parquet")):
        Path(f"cut-{whole}").write_bytes(whole.read_bytes()[:-20])
        refusals[f"cut-{whole}"] = "cut off"
    for name, cause in refusals.items():
        done = attempt(f"stats {name}")
        assert done.returncode == 1
        assert name in done.stderr
        assert cause in done.stderr


def lines(name):
    return Path(name).read_text(encoding="utf-8").splitlines()


def tsv(name):
    return pa.csv.read_csv(name, parse_options=pa.csv.ParseOptions(delimiter="\t")).to_pydict()


def test_converted_tensors_open():
    polyad("convert a.tsv -o b.tns")
    assert np.loadtxt("b.tns").tolist() == [[1, 3, 2, 3], [2, 1, 1, 2], [3, 2, 3, 5]]
    assert lines("b.tns.labels.0.txt") == ["eat", "give up", "read"]
    polyad("convert a.tsv --unfold verb -o c.mtx")
    assert scipy.io.mmread("c.mtx").toarray().tolist() == [[0, 0, 3], [2, 0, 0], [0, 5, 0]]
    assert lines("c.mtx.labels.1.txt") == ['cat+"fish"', "child+café", "dog+bone"]
    polyad("convert a.tsv --select object,verb -o d.tsv")
    assert tsv("d.tsv")["object"] == ['"fish"', "bone", "café"]


@pytest.mark.parametrize(("model", "power"), [("ntf", 1), ("parafac", 2)])
def test_a_model_and_its_exports_open(model, power):
    polyad(f"fit a.tsv --model {model} --rank 2 --device cpu -o m")
    arrays = load_file("m")
    assert json.loads(arrays["labels.2"].tobytes()) == ['"fish"', "bone", "café"]
    with safe_open("m", "numpy") as file:
        assert json.loads(file.metadata()["polyad"])["modes"] == ["verb", "subject", "object"]
    for to in ("npy", "tsv", "ktensor", "word2vec"):
        polyad(f"export m --to {to} -o {to}")
    ktensor = pyttb.import_data("ktensor")
    for weights in (np.load("npy/weights.npy"), tsv("tsv/weights.tsv")["weight"], ktensor.weights):
        assert np.array_equal(np.float32(weights), arrays["weights"])
    for mode in range(3):
        factor, table = arrays[f"factor.{mode}"], tsv(f"tsv/factor.{mode}.tsv")
        assert np.allclose((np.abs(factor) ** power).sum(axis=0), 1)
        assert np.array_equal(np.load(f"npy/factor.{mode}.npy"), factor)
        assert np.array_equal(np.float32([table["1"], table["2"]]).T, factor)
        assert np.array_equal(np.float32(ktensor.factor_matrices[mode]), factor)
    vectors = KeyedVectors.load_word2vec_format("word2vec")
    assert vectors.index_to_key == ["eat", "give_up", "read"]
    assert np.array_equal(vectors.vectors, arrays["factor.0"] * arrays["weights"])


def factors(name):
    arrays = load_file(name)
    first, *others = (arrays[key].astype(float) for key in sorted(arrays) if "factor" in key)
    return [first * arrays["weights"], *others]


def start_and_end(array, options):
    np.save("a.npy", array)
    polyad(f"fit a.npy --rank 4 {options} --iterations 0 -o start")
    polyad(f"fit a.npy --init start {options} --tolerance 0 --iterations 10 -o end")
    return factors("start"), pyttb.ktensor(factors("end")).full().data


@pytest.mark.parametrize(
    ("options", "solver", "loss"),
    [
        ("--solver mu --loss kl", "mu", "kullback-leibler"),
        ("--solver mu --loss frobenius", "mu", "frobenius"),
        ("--solver hals", "cd", "frobenius"),
    ],
)
def test_nmf_agrees_with_scikit_learn(options, solver, loss):
    array = counts(30, 40).astype(float)
    (w, h), ours = start_and_end(array, options)
    settings = {"init": "custom", "solver": solver, "beta_loss": loss, "max_iter": 10, "tol": 0}
    w, h, _ = non_negative_factorization(array, w, h.T.copy(), 4, **settings)
    assert np.allclose(ours, w @ h, atol=1e-4)


def test_least_squares_agrees_with_pyttb():
    array = counts(8, 9, 10) - 0.5
    start, ours = start_and_end(array, "--model parafac --solver als")
    settings = {"init": pyttb.ktensor(start), "maxiters": 10, "stoptol": 0, "printitn": 0}
    assert np.allclose(
        ours, pyttb.cp_als(pyttb.tensor(array), 4, **settings)[0].full().data, atol=1e-3
    )


@pytest.mark.parametrize("shape", [(400, 900), (900, 400), (40, 30)])
def test_singular_values_match_scipy(shape):
    matrix = counts(*shape) * np.random.default_rng(1).zipf(2.0, shape[0])[:, None]
    np.save("a.npy", matrix)
    polyad("fit a.npy --model svd --rank 20 -o model")
    expected = np.sort(scipy.sparse.linalg.svds(matrix.astype(float), 20)[1])[::-1]
    np.testing.assert_allclose(load_file("model")["weights"], expected, rtol=1e-4)


def test_a_tucker_model_fits_as_well_as_pyttbs_and_exports_to_it():
    array = counts(20, 25, 30).astype(float)
    np.save("a.npy", array)
    report = polyad("fit a.npy --model tucker --rank 3,5,4 -o model")
    polyad("export model --to npy -o out")
    factors = [np.load(f"out/factor.{mode}.npy").astype(float) for mode in range(3)]
    ours = pyttb.ttensor(pyttb.tensor(np.load("out/core.npy").astype(float)), factors)
    residual = np.linalg.norm(ours.full().data - array)
    assert report["loss"] == pytest.approx(residual**2 / 2, rel=1e-5)
    theirs = pyttb.tucker_als(pyttb.tensor(array), [3, 5, 4], 1e-7, init="nvecs", printitn=0)[2]
    assert 1 - residual / np.linalg.norm(array) == pytest.approx(theirs["fit"], rel=0.01)
