"""What `cmake --install`, `cpack` and pip deliver works away from the source."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

from product import BACKENDS, BUILD, ROOT, assert_close, summary


def assert_complete(prefix, work):
    for folder, copy in (
        ("docs", "doc/fp64sim"),
        ("configs", "fp64sim/configs"),
        ("examples", "fp64sim/examples"),
    ):
        for path in (ROOT / folder).glob("*.*"):
            assert (prefix / "share" / copy / path.name).read_bytes() == path.read_bytes()
    assert (prefix / "share/doc/fp64sim/CHANGELOG.md").read_text() == (ROOT / "CHANGELOG.md").read_text()
    for arguments in ["init", "heat"], ["run", "heat.yaml", "--backend", "cpu", "--set", "grid.shape=16"]:
        subprocess.run([prefix / "bin/fp64sim", *arguments], cwd=work, check=True)
    assert summary(work / "runs/heat")["status"] == "complete"
    assert (work / "runs/heat/images/u-00001000.png").exists()


def test_an_installation_and_a_program_built_on_it(product):
    work, prefix = product.work, product.work / "prefix"
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True)
    assert_complete(prefix, work)
    for header in (prefix / "include/fp64sim").iterdir():
        assert re.fullmatch(
            r"(#include (<\w+>|.fp64sim/\w+\.hpp.)\n)*",
            "".join(re.findall("#include.*\n", header.read_text())),
        )
    source = prefix / "share/fp64sim/examples/cpp"
    subprocess.run(["cmake", "-S", source, "-B", work / "own", f"-DCMAKE_PREFIX_PATH={prefix}"], check=True)
    subprocess.run(["cmake", "--build", work / "own"], check=True)

    text = re.search(r'R"\((.*)\)"', (source / "cooling.cpp").read_text(), re.S)[1]
    for backend in BACKENDS:
        said = product.call(backend, program=work / "own/cooling", gpu=backend == "cuda").stdout
        peaks = np.array([float(line.split()[-1]) for line in said.splitlines()])
        assert_close("peaks", peaks, (1 - np.array([0.1, 0.2, 0.4]) * 4 * np.sin(np.pi / 64) ** 2) ** 200)
        how = "--set", "params.alpha=0.4", "--restart", "start.h5", "--backend", backend
        product.call("diff", "end.h5", product.run(product.config(text), *how) / "final.h5")


def package(folder, generator, pattern):
    subprocess.run(["cpack", "-G", generator, "-B", folder], cwd=BUILD, check=True)
    (path,) = folder.glob(pattern)
    return path


@pytest.mark.full
def test_the_deb(tmp_path):
    deb = package(tmp_path, "DEB", "*.deb")
    depends = subprocess.check_output(["dpkg-deb", "--field", deb, "Depends"], text=True)
    for name in "g++", "openmpi-bin", "libhdf5", "libpng":
        assert name in depends
    subprocess.run(["dpkg-deb", "--extract", deb, tmp_path / "root"], check=True)
    assert_complete(tmp_path / "root/usr", tmp_path)


@pytest.mark.full
def test_the_tarball(tmp_path):
    tarball = package(tmp_path, "TGZ", "*.tar.gz")
    subprocess.run(["tar", "-xf", tarball], cwd=tmp_path, check=True)
    assert_complete(tmp_path / tarball.name.removesuffix(".tar.gz"), tmp_path)


def new_python(folder, *requirements):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/pip", "install", "--quiet", *requirements], check=True)
    return folder / "bin/python"


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """Of the last commit."""
    monkeypatch.delenv("PYTHONPATH", raising=False)
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "clone"], check=True)
    return tmp_path / "clone"


def assert_readme_example_runs(product, **how):
    blocks = dict(re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "README.md").read_text(), re.S | re.M))
    (product.work / "maze.yaml").write_text(blocks["yaml"])
    checks = "\nprint(y.shape, y.dtype, sim.step, v.shape, 0.2 < v.max() < 0.6)"
    said = product.python(blocks["python"] + checks, **how).splitlines()[-1]
    assert said == "(1, 32, 32, 32, 8) float64 6000 (1, 192, 288) True"


@pytest.mark.full
@pytest.mark.parametrize("way", ["wheel", "git"])
def test_pip(product, clone, way):
    work, source = product.work, f"git+file://{clone}"
    if way == "wheel":
        builder = new_python(work / "builder", "build")
        subprocess.run([builder, "-m", "build", "--outdir", work / "dist", clone], check=True)
        (source,) = work.glob("dist/*.whl")
    python = new_python(work / "venv", source)
    shutil.rmtree(clone)
    assert_readme_example_runs(product, program=python, env={"FP64SIM_CACHE_DIR": work / "cache"})
    command = python.with_name("fp64sim")
    product.call("run", "maze.yaml", "--set", "time.steps=10", program=command, ranks=2)
    assert summary(work / "runs/maze")["ranks"] == 2
    version = product.python("import fp64sim; print(fp64sim.__version__)", program=python)
    assert product.call("--version", program=command).stdout == f"fp64sim {version}"
    assert list(work.glob("venv/lib/*/site-packages/fp64sim/py.typed"))
