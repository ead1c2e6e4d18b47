"""scripts/gpu-check, on the stand-in."""

import json
import os
import shutil
import subprocess

import pytest

from gpu import needs_stand_in, toolkit_libraries
from product import BUILD, ROOT


def run_check(launcher, script, folder, *parts, minutes=600, **env):
    needs_stand_in()
    done = subprocess.run(
        [*launcher, script, *parts, f"--minutes={minutes}"],
        cwd=folder,
        env={**os.environ, **env},
        check=False,
    )
    return done.returncode, (folder / "gpu-check.txt").read_text()


@pytest.mark.full
def test_a_packed_copy_runs_to_its_report_from_another_folder(gpu, tmp_path):
    subprocess.run([ROOT / "scripts/gpu-check", "--pack", tmp_path / "made"], check=True)
    packed = (tmp_path / "made").rename(tmp_path / "moved here")
    assert sum(path.stat().st_size for path in packed.rglob("*")) < 60e6
    libraries = subprocess.run(
        ["ldd", packed / "bin/fp64sim"], capture_output=True, text=True, check=True
    ).stdout
    assert all(str(packed) in line for line in libraries.splitlines() if "mpi" in line or "hdf5" in line)

    code, report = run_check(gpu, packed / "gpu-check", tmp_path)
    assert code == 0, report
    assert "timings mean nothing" in report
    parts = json.loads((tmp_path / "gpu-check.json").read_text())
    for name in "bits", "cards", "bench", "candidates", "depths", "full-size":
        assert parts[name]["status"] == "passed"
        assert parts[name]["results"]
    assert all(f" {name}.yaml on" in report for name in ("wide_layer", "fft", "long_fft", "direct_solve"))
    assert list(parts)[-1] == "sanitizer"


@pytest.mark.full
def test_a_packed_copy_finds_the_built_ins_of_nvrtc(gpu, tmp_path):
    """The driver is the stand-in's, but NVRTC is the real one, off the library path and the loader's cache."""
    needs_stand_in()
    subprocess.run([ROOT / "scripts/gpu-check", "--pack", tmp_path / "packed"], check=True)
    (tmp_path / "driver").mkdir()
    shutil.copy(BUILD / "stand-in/libcuda.so.1", tmp_path / "driver")
    program = tmp_path / "packed/bin/fp64sim"
    subprocess.run(["patchelf", "--add-rpath", toolkit_libraries(), program], check=True)
    loader = subprocess.check_output(["patchelf", "--print-interpreter", program], text=True).strip()
    env = {**os.environ, "LD_LIBRARY_PATH": tmp_path / "driver", "FP64SIM_CACHE_DIR": tmp_path / "cache"}
    command = [loader, "--inhibit-cache", program, "check", ROOT / "configs/heat.yaml", "--backend", "cuda"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert "while loading kernels" in done.stderr, (
        "it compiled, and only the stand-in cannot load a real cubin"
    )


def test_a_failing_part_does_not_stop_the_others(gpu, tmp_path):
    code, report = run_check(
        gpu, ROOT / "scripts/gpu-check", tmp_path, "bench", "sanitizer", FP64SIM_STAND_IN_GPUS="0"
    )
    assert code == 1
    assert "== bench: FAILED" in report
    assert "finds no GPU" in report
    assert "== sanitizer" in report


def test_a_part_without_a_result_fails(gpu, tmp_path):
    code, report = run_check(gpu, ROOT / "scripts/gpu-check", tmp_path, "depths", minutes=0)
    assert code == 1
    assert "no result, and no time left\n== depths: FAILED" in report
