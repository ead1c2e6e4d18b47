"""scripts/gpu-check, on the stand-in."""

import os
import subprocess

import pytest

from gpu import needs_stand_in
from product import ROOT


def run_check(launcher, script, folder, *parts, **env):
    needs_stand_in()
    done = subprocess.run([*launcher, script, *parts], cwd=folder, env={**os.environ, **env}, check=False)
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
    for words in (
        "timings mean nothing",
        "== bits: passed",
        "== bench: passed",
        "conv9",
        "upload",
        "== peers: skipped",
    ):
        assert words in report


def test_a_failing_part_does_not_stop_the_others(gpu, tmp_path):
    code, report = run_check(
        gpu, ROOT / "scripts/gpu-check", tmp_path, "bench", "sanitizer", FP64SIM_STAND_IN_GPUS="0"
    )
    assert code == 1
    assert "== bench: FAILED" in report
    assert "finds no GPU" in report
    assert "== sanitizer" in report
