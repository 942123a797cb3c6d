"""The kernels, through compilers that owe nothing to the one that translates them.

The unit tests write the kernels to the folder that POLYAD_KERNELS names.
"""

import json
import os
import shutil
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

TESTS = Path(__file__).parent.resolve()
KERNELS = Path(os.environ.get("POLYAD_KERNELS", TESTS.parent / "target/kernels")).resolve()
SLANG = Path(sysconfig.get_path("purelib")) / "slangtorch/bin/slangc"
AMD_DRIVERS = sorted(Path("/usr/share/vulkan/icd.d").glob("radeon_icd*.json"))


def needs(is_there, what):
    return pytest.mark.skipif(not is_there and "CI" not in os.environ, reason=f"no {what}")


def kernels(pattern):
    found = sorted(KERNELS.glob(pattern))
    assert len(found) > 50, "run the unit tests first, with POLYAD_KERNELS set"
    return found


def hlsl_errors(path):
    command = [SLANG, path, "-entry", "main", "-profile", "cs_6_0", "-target", "hlsl"]
    # This warning is for a parameter of the entry point that no system value fills.
    command += ["-warnings-as-errors", "38040"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.stderr if result.returncode else ""


@needs(SLANG.exists(), "Slang")
def test_the_hlsl_compiles():
    paths = kernels("all/*.hlsl")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        assert [errors for errors in pool.map(hlsl_errors, paths) if errors] == []
    assert "system-value" in hlsl_errors(KERNELS / "faulty/lost-built-in.hlsl")


STEERED_BY_DATA = """
    var<workgroup> turns: u32;
    @compute @workgroup_size(64)
    fn main() { for (var turn = 0u; turn < turns; turn++) { workgroupBarrier(); } }
"""
COMPILE = """async (sources) => {
    const device = await (await navigator.gpu.requestAdapter()).requestDevice();
    const errors = async (code) => (await device.createShaderModule({code}).getCompilationInfo())
        .messages.filter((message) => message.type == "error").map((message) => message.message);
    return Promise.all(sources.map(errors));
}"""


@needs(shutil.which("chromium"), "Chromium")
def test_no_barrier_is_in_a_loop_that_data_steers(tmp_path):
    """FXC, which DX12 uses without subgroups, refuses such a barrier. So does Chromium's compiler.

    It would accept one that `workgroupUniformLoad` steers, which FXC knows nothing of.
    """
    sources = {path.name: path.read_text() for path in kernels("all/*.wgsl")}
    sources = {name: text for name, text in sources.items() if "subgroupShuffle" not in text}
    assert not any("workgroupUniformLoad" in text for text in sources.values())
    (tmp_path / "empty.html").write_text("")
    with sync_playwright() as playwright:
        flags = ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page()
        page.goto((tmp_path / "empty.html").as_uri())
        *errors, planted = page.evaluate(COMPILE, [*sources.values(), STEERED_BY_DATA])
    assert {name: found for name, found in zip(sources, errors, strict=True) if found} == {}
    assert "uniform control flow" in planted[0]


@needs(AMD_DRIVERS, "AMD driver")
@pytest.mark.parametrize("chip", ["vega10", "navi21", "gfx1100"])
def test_a_sparse_pass_fits_128_registers_and_no_kernel_spills(chip, tmp_path):
    program = tmp_path / "shader_stats"
    subprocess.run(["cc", "-o", program, TESTS / "vulkan/shader_stats.c", "-lvulkan"], check=True)
    settings = {"VK_ICD_FILENAMES": str(AMD_DRIVERS[0]), "RADV_FORCE_FAMILY": chip}
    paths = kernels("passes/*.spv") + kernels("all/*.spv")
    lines = subprocess.check_output([program, *paths], env=os.environ | settings).splitlines()
    faults = {}
    for path, found in zip(paths, map(json.loads, lines), strict=True):
        is_pass = path.parent.name == "passes" or "SparsePass" in path.name
        if found["Spilled VGPRs"] or found["Scratch size"] or (is_pass and found["VGPRs"] > 128):
            faults[path.name] = (found["VGPRs"], found["Spilled VGPRs"], found["Scratch size"])
    assert not faults, str(faults)
