"""What the command does with a hardware card, as a mock of one sees it."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

TESTS = Path(__file__).parent.resolve()
POLYAD = Path(os.environ.get("POLYAD", TESTS.parent / "target/debug/polyad")).resolve()
LAVAPIPE = sorted(Path("/usr/lib").glob("*/libvulkan_lvp.so"))
MB = 1 << 20
pytestmark = pytest.mark.skipif(not LAVAPIPE and "CI" not in os.environ, reason="no lavapipe")


@pytest.fixture(scope="module", autouse=True)
def files(tmp_path_factory):
    os.chdir(tmp_path_factory.mktemp("mock_card"))
    source = TESTS / "vulkan/mock_card.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", "mock.so", source], check=True)
    driver = {"library_path": str(Path("mock.so").resolve()), "api_version": "1.3.0"}
    Path("mock.json").write_text(json.dumps({"file_format_version": "1.0.0", "ICD": driver}))
    for name, workload in [
        ("small", "zipf-50k"),
        ("large", "zipf-1m"),
        ("matrix", "matrix-8m --shrink 20"),
    ]:
        command = f"bench -q --workload {workload} --write {name}.tns"
        subprocess.run([POLYAD, *command.split()], check=True)


def environment(**card):
    Path("log").write_text("")
    settings = {f"MOCK_{name.upper()}": str(value) for name, value in card.items()}
    settings |= {"VK_ICD_FILENAMES": str(Path("mock.json").resolve()), "MOCK_LOG": "log"}
    settings |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    return os.environ | settings | {"MOCK_DRIVER": str(LAVAPIPE[0])}


def counts():
    """One for each process that loaded the driver."""
    return [json.loads(line) for line in Path("log").read_text().splitlines() if line[0] == "{"]


def run(command, processes=1, **card):
    launcher = ["mpirun", "--oversubscribe", "-n", str(processes)] if processes > 1 else []
    result = subprocess.run(
        [*launcher, POLYAD, *command.split(), "--json"],
        env=environment(**card),
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout), result.stderr


def per_iteration(command, what, processes=1, iterations=(4, 12)):
    totals = []
    for count in iterations:
        run(f"{command} --device gpu --iterations {count}", processes)
        totals.append(sum(process[what] for process in counts()))
    return (totals[1] - totals[0]) / (iterations[1] - iterations[0])


@pytest.mark.parametrize("card", [{"budget_mb": 40}, {"heap_mb": 40}])
def test_a_small_card_streams_and_is_never_overfilled(card):
    command = "fit large.tns --rank 16 --iterations 2 --device gpu"
    run(f"{command} -o roomy")
    assert counts()[0]["peak_bytes"] > 50 * MB
    run(f"{command} -o cramped", **card)
    assert counts()[0]["peak_bytes"] <= 40 * MB
    assert Path("cramped").read_bytes() == Path("roomy").read_bytes()


def test_auto_leaves_the_driver_alone_for_a_small_job():
    assert run("fit small.tns --rank 20")[0]["device"] == "cpu"
    assert counts() == []


# The choice goes by the limit of the iterations, though this tolerance ends the run early.
LARGE_JOB = "fit small.tns --rank 1024 --tolerance 100 --smoothing 0"


def test_auto_takes_the_card_for_a_large_job_on_any_number_of_threads():
    for threads in (1, 8):
        result, notes = run(f"{LARGE_JOB} --threads {threads}", idle=1)
        assert result["device"] == "mock card" and "CPU" not in notes


@pytest.mark.parametrize("card", [{"budget_mb": 30}, {"heap_mb": 30, "integrated": 1}])
def test_auto_says_when_the_card_is_too_small(card):
    result, notes = run(LARGE_JOB, **card)
    assert result["device"] == "cpu"
    assert "using the CPU" in notes and "need at least" in notes


def test_python_warns_when_the_card_is_too_small():
    code = "import polyad; polyad.fit('small.tns', 1024, tolerance=100)"
    command = [sys.executable, "-I", "-c", code]
    errors = subprocess.check_output(
        command, env=environment(budget_mb=30), stderr=subprocess.STDOUT
    )
    assert b"NoteWarning: using the CPU" in errors


@pytest.mark.parametrize(
    "options",
    [
        "large.tns --device gpu",
        "large.tns --device gpu --loss frobenius --precision mixed",
        "large.tns --device gpu --model parafac",
        "large.tns --device gpu --model tucker --rank 5",
        "matrix.tns --device gpu --model svd --rank 5",
        "large.tns --rank 128",
    ],
)
def test_kernels_compile_side_by_side_while_the_input_is_read(options):
    path, *options = options.split()
    command = [POLYAD, "fit", "-q", *options]
    command += ["--iterations", "1"] if "--device" in options else ["--tolerance", "100"]
    has_result = "--model" in options
    settings = {"env": environment(idle=int(not has_result)), "stdout": subprocess.DEVNULL}
    subprocess.run([*command, path], check=True, **settings)
    needed = Path("log").read_text().count("pipeline")

    # All must be compiled before the input ends. Comments push the entries through the buffers.
    settings["env"] = environment(idle=int(not has_result), compile_ms=200)
    process = subprocess.Popen([*command, "-"], stdin=subprocess.PIPE, **settings)
    process.stdin.write(Path(path).read_bytes())
    deadline = time.monotonic() + 120
    while Path("log").read_text().count("pipeline") < needed:
        assert process.poll() is None and time.monotonic() < deadline
        process.stdin.write(b"# more is to come\n" * 20_000)
        time.sleep(0.02)
    process.stdin.close()
    assert process.wait() == 0
    assert Path("log").read_text().count("pipeline") == needed and counts()[0]["most_compiling"] > 3


@pytest.mark.parametrize("rank", [8, 40])
def test_parafac_needs_less_than_a_submission_for_an_iteration(rank):
    command = f"fit small.tns --model parafac --rank {rank} --tolerance 0"
    assert per_iteration(command, "submissions") <= 0.5
    assert per_iteration(command, "buffers") <= 0.5


def test_an_svd_keeps_its_vectors_on_the_card():
    command = "fit matrix.tns --model svd --rank 10 --tolerance 0"
    # A cycle applies the operator to four blocks, each of 1,500 rows by 16.
    assert per_iteration(command, "copied_bytes", iterations=(1, 3)) < 2 * 1500 * 16 * 4


@pytest.mark.skipif(not shutil.which("mpicc") and "CI" not in os.environ, reason="no MPI")
class TestProcesses:
    def test_each_moves_only_its_own_rows_and_those_that_it_reads(self):
        entries = np.loadtxt("small.tns", dtype=str)[:, :3]
        all_rows = sum(len(np.unique(column)) for column in entries.T) * 64 * 4
        moved = per_iteration("fit small.tns --rank 64 --tolerance 0", "copied_bytes", 3)
        # Each row leaves its owner once. Were it sent to both others, that would make three times.
        assert all_rows < moved < 2.9 * all_rows

    def test_those_on_one_card_divide_its_memory(self):
        run("fit large.tns --rank 8 --iterations 2 --device gpu", 2, budget_mb=50)
        assert len(counts()) == 2 and sum(process["peak_bytes"] for process in counts()) <= 50 * MB

    def test_all_take_the_cpu_if_the_card_is_too_small(self):
        result, notes = run(LARGE_JOB, 2, budget_mb=50)
        assert result["device"] == "cpu" and notes.count("using the CPU") == 1
