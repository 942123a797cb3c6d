"""A fit that several processes share, against the same fit in one. Needs the mpi feature."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

ROOT = Path(__file__).parent.parent
POLYAD = Path(os.environ.get("POLYAD", ROOT / "target/debug/polyad")).resolve()
SETTINGS = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
pytestmark = pytest.mark.skipif(
    not shutil.which("mpicc") and "CI" not in os.environ, reason="MPI is not installed"
)


@pytest.fixture(scope="module", autouse=True)
def files(tmp_path_factory):
    """Each text has several chunks, with tuples that repeat across them and labels that do not."""
    os.chdir(tmp_path_factory.mktemp("processes"))
    draws = (np.array([60, 900, 700]) ** np.random.default_rng(0).random((220_000, 3))).astype(int)
    rows = [f"verb{v}\tsubject{s}\tobject{o}\n" for v, s, o in draws]
    Path("a.tsv").write_text("".join(["verb\tsubject\tobject\n", *rows, "rare\tlast\trow\n"]))
    Path("a.tns").write_text("".join(f"{v} {s} {o} 2.0\n" for v, s, o in draws) + "0 950 1 1.0\n")
    Path("bad.tns").write_text(Path("a.tns").read_text() + "1 x 1 1.0\n")
    Path("tiny.tsv").write_text("word\tcontext\tcount\na\tx\t3\nb\ty\t1\n")
    np.save("a.npy", np.random.default_rng(0).normal(size=(40, 50, 9)))
    subprocess.run([POLYAD, "convert", "-q", "a.tsv", "-o", "a.polyad"], check=True)


def start(processes, options):
    launcher = ["mpirun", "--oversubscribe", "-n", str(processes)] if processes > 1 else []
    device = [] if "--device" in options else ["--device", "cpu"]
    command = [*launcher, POLYAD, "fit", "--json", *options.split(), *device]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=os.environ | SETTINGS, **pipes)


def fit(processes, options):
    process = start(processes, options)
    output, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors
    return json.loads(output)


@pytest.mark.parametrize(
    ("processes", "options"),
    [
        (2, "a.tsv"),
        (3, "a.tsv --keep 40,300,300 --min-count 2 --weight log-pmi --loss frobenius"),
        (2, "a.tns --model parafac --weight log-entropy"),
        (3, "a.polyad --solver hals --l1 0.5 --l2 0.1 --restarts 2"),
        (2, "a.npy --model parafac --ensemble 2"),
        (3, "tiny.tsv"),
        (2, "a.tsv --device gpu"),
        (3, "a.tns --device gpu --loss frobenius"),
    ],
)
def test_the_result_is_that_of_one_process(processes, options):
    options += " --rank 6 --iterations 24 --tolerance 0"
    alone, shared = fit(1, f"{options} -o alone"), fit(processes, f"{options} -o shared")
    assert shared["gain"] == pytest.approx(alone["gain"], rel=1e-4)
    assert shared["total"] == pytest.approx(alone["total"], rel=1e-12)
    assert all(shared[name] == alone[name] for name in ("shape", "nonzeros", "modes", "options"))
    ours, theirs = load_file("alone"), load_file("shared")
    assert all(np.array_equal(ours[name], theirs[name]) for name in ours if "labels" in name)


def test_a_killed_process_stops_all_and_the_fit_resumes_to_the_same_bytes():
    options = "a.tsv --rank 8 --iterations 600 --tolerance 0"
    fit(2, f"{options} -o unbroken")
    launcher = start(2, f"{options} -o resumed --checkpoint-every 0")
    while not Path("resumed.checkpoint").exists():
        assert launcher.poll() is None
        time.sleep(0.005)
    children = subprocess.check_output(["pgrep", "-P", str(launcher.pid)]).split()
    os.kill(int(children[-1]), signal.SIGKILL)
    launcher.communicate(timeout=60)
    assert launcher.returncode != 0 and not Path("resumed").exists()
    fit(2, f"{options} -o resumed --resume")
    assert Path("resumed").read_bytes() == Path("unbroken").read_bytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [("bad.tns", "bad.tns, line 220002"), ("a.tsv --model tucker", "in one process only")],
)
@pytest.mark.parametrize("processes", [2, 3])
def test_an_error_stops_all_with_one_message(processes, options, message):
    process = start(processes, options)
    output, errors = process.communicate(timeout=60)
    assert process.returncode != 0 and output == "" and errors.count(message) == 1, errors
