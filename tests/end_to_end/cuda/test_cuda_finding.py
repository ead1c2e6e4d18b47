"""`devices`, `--devices` and `doctor`. The stand-in's ordinals 0 to 3 are on buses 4 to 1, and nvidia-smi's on 1 to 4."""

import json
import re

import numpy as np
import pytest

from gpu import CUDA_AWARE_MPI, needs_no_driver, observe, toolkit_libraries
from product import full, summary

TINY = "grid: {shape: 4}\ntime: {steps: 1}\nfields: {u: 1}\nstep: {u: 2 * u}\n"
NO_COMPILER = {"FP64SIM_CXX": "no-such-compiler"}  # saves the time of a test that is about something else


on_stand_in = pytest.mark.usefixtures("stand_in")


def uuid(bus):
    return f"GPU-5a0{bus}c0de-0001-0203-0405-060708090aff"


def devices(product, gpu=True, **env):
    return json.loads(product.call("devices", "--json", gpu=gpu, env=env).stdout)


@on_stand_in
@pytest.mark.parametrize(
    ("env", "ordinals", "words"),
    [
        ({}, [3, 2, 1, 0], "from the fastest GPU"),
        ({"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, [0, 1, 2, 3], "count as nvidia-smi does"),
        ({"CUDA_VISIBLE_DEVICES": "3,0"}, [0, None, None, 1], "'3,0' hides 2 GPUs"),
        ({"CUDA_VISIBLE_DEVICES": "1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, [None, 0, None, None], "hides 3"),
        ({"CUDA_VISIBLE_DEVICES": ""}, [None] * 4, "all GPUs are hidden"),
    ],
)
def test_devices_gives_each_card_all_its_names(product, env, ordinals, words):
    by_bus = sorted(devices(product, **env)["gpus"], key=lambda gpu: gpu["smi_index"])
    rows = product.call("devices", gpu=True, env=env).stdout
    assert words in rows
    assert [gpu["ordinal"] for gpu in by_bus] == ordinals
    for bus, (gpu, ordinal) in enumerate(zip(by_bus, ordinals), 1):
        assert (gpu["pci_address"], gpu["uuid"]) == (f"0000:0{bus}:00.0", uuid(bus))
        assert (gpu["hidden"], gpu["free_bytes"]) == (ordinal is None, (8192 - bus) << 20)
        first = "hidden" if ordinal is None else ordinal
        assert re.search(rf"^{first} +smi:{bus - 1} .* 0000:0{bus}:00.0 +{uuid(bus)}$", rows, re.M)


@on_stand_in
@pytest.mark.parametrize(("architecture", "ratio", "warnings"), [(90, 2, 0), (89, 64, 4)])
def test_devices_warns_of_slow_fp64(product, architecture, ratio, warnings):
    report = devices(product, FP64SIM_STAND_IN_ARCHITECTURE=architecture)
    assert {gpu["fp32_per_fp64"] for gpu in report["gpus"]} == {ratio}
    assert sum("1/64" in warning for warning in report["warnings"]) == warnings


@on_stand_in
def test_devices_makes_do_with_either_library(product):
    gpus = devices(product, FP64SIM_STAND_IN_NVML=0)["gpus"]
    assert [(gpu["uuid"], gpu["smi_index"]) for gpu in gpus] == [(uuid(bus), None) for bus in (4, 3, 2, 1)]
    assert all(gpu["free_bytes"] == 8192 << 20 for gpu in gpus)
    report = devices(product, FP64SIM_STAND_IN_DRIVER=11040)
    assert [(gpu["ordinal"], gpu["hidden"]) for gpu in report["gpus"]] == [(None, False)] * 4
    assert "too old" in report["warnings"][0]


@on_stand_in
@pytest.mark.parametrize(
    ("name", "bus"),
    [
        ("1", 3),
        ("smi:1", 2),
        (uuid(1), 1),
        ("gpu-5A03", 3),
        ("5a02", 2),
        ("0000:03:00.0", 3),
        ("00000000:01:00.0", 1),
        ("2:0", 2),
    ],
)
def test_each_kind_of_name_picks_its_card(product, name, bus):
    run = observe(product, product.config(TINY), "--devices", name)
    assert [rank["bus"] for rank in run.counters] == [bus]
    log = (run.out / "run.log").read_text()
    assert f"rank 0 has GPU {4 - bus} (nvidia-smi {bus - 1})" in log
    assert uuid(bus) in log


@on_stand_in
def test_ranks_take_the_list_in_turn_and_are_warned_of_sharing(product):
    config = product.config(TINY + "run: {devices: [0, '01:00.0']}")
    run = observe(product, config, ranks=3, env={"CUDA_VISIBLE_DEVICES": "2,3"})
    assert sorted(rank["bus"] for rank in run.counters) == [1, 2, 2]
    log = (run.out / "run.log").read_text()
    assert re.findall(r"rank (\d) has .* at 0000:0(\d)", log) == [("0", "2"), ("1", "1"), ("2", "2")]
    assert "warning: ranks 0, 2 share GPU 0" in log

    run = observe(product, config, "--devices", "1, 2", ranks=2)
    assert sorted(rank["bus"] for rank in run.counters) == [2, 3]
    assert "share" not in (run.out / "run.log").read_text()


@on_stand_in
@pytest.mark.parametrize(
    ("names", "words"),
    [
        ("0,2", "'2' is not among the 2 GPUs"),
        ("smi:0", "hidden from CUDA"),
        (uuid(2), "hidden from CUDA"),
        ("GPU-5a", "fits 4 GPUs"),
        ("7:0.0", "not among"),
    ],
)
def test_a_card_that_is_not_there_is_refused_even_under_auto(product, names, words):
    out, env = product.folder(), {"CUDA_VISIBLE_DEVICES": "0,1"}
    assert words in product.attempt(
        product.config(TINY), out, "--devices", names, gpu=True, env=env, expect=2
    )
    assert not out.exists()


@pytest.mark.parametrize("names", ["", "0,", "-1", "first", "GPU-", "smi:x", "1:2:3:4", "0;1"])
def test_a_bad_name_is_refused_without_a_gpu(product, names):
    assert "names no GPU" in product.call("sbatch", product.config(TINY), "--devices", names, expect=2).stderr


def test_a_bad_name_in_a_config_has_its_place(product):
    config = product.config(TINY + "run: {devices: [0, last]}")
    assert f"{config}:5:16: error: 'last'" in product.call("check", config, expect=2).stderr


@on_stand_in
def test_the_other_commands_take_devices(product, tmp_path):
    config, chosen = product.config(TINY), ("--devices", "smi:1")
    assert "--devices 'smi:1'" in product.call("sbatch", config, *chosen).stdout
    assert "0000:02:00.0" in product.call("check", config, *chosen, gpu=True).stdout
    np.save(tmp_path / "ones.npy", np.ones((1, 1, 1, 1, 1)))
    assert uuid(2) in product.call("conv", "ones.npy", "ones.npy", "out.npy", *chosen, gpu=True).stderr
    assert summary(product.run(config, *chosen, "--backend", "reference", gpu=True))["backend"] == "reference"


def doctor(product, expect=0, **how):
    """The lines of each check, as `status: text; mend`."""
    report = json.loads(product.call("doctor", "--json", expect=expect, **how).stdout)
    assert report["works"] == (expect == 0)
    lines = {}
    for line in report["checks"]:
        assert (line["mend"] == "") == (line["status"] == "pass")
        lines.setdefault(line["check"], []).append("{status}: {text}; {mend}".format(**line))
    assert not list(product.work.glob(".*")), "it leaves no file"
    return {check: "\n".join(texts) for check, texts in lines.items()}


@on_stand_in
def test_doctor_tries_everything_on_a_sound_machine(product):
    lines = doctor(product, gpu=True, ranks=2, env=CUDA_AWARE_MPI)
    assert list(lines) == ["driver", "nvrtc", "gpu", "compiler", "cache", "mpi", "ring", "cores", "hdf5"]
    assert all(line.startswith("pass") for text in lines.values() for line in text.splitlines())
    assert sorted(re.findall(r"is right on .* at 0000:0(\d)", lines["gpu"])) == list("1234")
    assert ", CUDA-aware" in lines["mpi"]
    assert "2 ranks in the GPUs' memory" in lines["ring"]
    assert re.findall(r"rank (\d) runs \d+ threads? on cores \d", lines["cores"]) == ["0", "1"]


@on_stand_in
@pytest.mark.parametrize(
    ("env", "check", "advice"),
    [
        (
            {"FP64SIM_STAND_IN_DRIVER": 11040},
            "driver",
            "too old: it is for CUDA 11.4.*; update the NVIDIA driver",
        ),
        ({"CUDA_VISIBLE_DEVICES": ""}, "gpu", "all GPUs are hidden.*nvidia-smi sees 4.*; unset it"),
        ({"FP64SIM_STAND_IN_GPUS": 0, "CUDA_VISIBLE_DEVICES": 0}, "gpu", "finds no GPU; .*--gpus-per-node"),
        ({"FP64SIM_STAND_IN_ARCHITECTURE": 61}, "gpu", "capability 6.1.*; .*--backend cpu"),
        full({"FP64SIM_STAND_IN_ARCHITECTURE": 89}, "gpu", "1/64 of its FP32 rate.*; .*bench"),
        ({}, "mpi", "not CUDA-aware.*; .*CUDA-aware Open MPI"),
        ({"FP64SIM_STAND_IN_GPUS": 0}, "compiler", "'no-such-compiler' was not found.*; correct FP64SIM_CXX"),
        ({"FP64SIM_STAND_IN_GPUS": 0, "FP64SIM_CXX": "false"}, "compiler", "failed\n; FP64SIM_CXX"),
        (
            {"FP64SIM_STAND_IN_GPUS": 0, "FP64SIM_CACHE_DIR": "/dev/null/x"},
            "cache",
            "cannot write.*; set FP64",
        ),
    ],
)
def test_doctor_warns_of_what_a_run_can_work_round(product, env, check, advice):
    assert re.search("warn: .*" + advice, doctor(product, gpu=True, env={**NO_COMPILER, **env})[check])


def test_no_driver_is_a_warning(product):
    needs_no_driver()
    assert re.search("warn: .*(no NVIDIA driver|without CUDA)", doctor(product, env=NO_COMPILER)["driver"])
    table = product.call("doctor", env=NO_COMPILER).stdout
    assert re.search(r"^warn  driver .*\n {18}.*(--backend cpu|runs use the CPU)", table, re.M)
    assert devices(product, gpu=False)["gpus"] == []


@on_stand_in
def test_the_toolkits_stub_is_no_driver(product, tmp_path):
    stub = toolkit_libraries() / "stubs/libcuda.so"
    if not stub.exists():
        pytest.skip("needs the Toolkit's stub of the driver")
    (tmp_path / "libcuda.so.1").symlink_to(stub)
    assert "Toolkit's stub" in doctor(product, env={**NO_COMPILER, "LD_LIBRARY_PATH": tmp_path})["driver"]


@on_stand_in
def test_doctor_fails_a_card_that_gives_wrong_values(product):
    env = {**NO_COMPILER, "FP64SIM_STAND_IN_FAULTY_BUS": 2}
    lines = doctor(product, expect=1, gpu=True, env=env)["gpu"].splitlines()
    assert [line[:4] for line in lines] == ["pass", "pass", "fail", "pass"]
    assert re.search("GPU 2 .*wrong values.*; leave it out with --devices", lines[2])


@on_stand_in
def test_doctor_fails_a_ring_that_damages_messages(product):
    env = {**NO_COMPILER, **CUDA_AWARE_MPI, "FP64SIM_STAND_IN_FAULTY_BUS": 3}
    assert re.match("fail: .*arrived damaged", doctor(product, expect=1, gpu=True, ranks=2, env=env)["ring"])


def test_doctor_fails_the_wrong_launcher(product):
    assert "fail: 4 processes" in doctor(product, expect=1, env={**NO_COMPILER, "PMI_SIZE": 4})["mpi"]
