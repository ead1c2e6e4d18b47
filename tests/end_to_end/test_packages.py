"""What `cmake --install` and `cpack` deliver works away from the source."""

import subprocess

import pytest

from product import BUILD, ROOT, summary


def assert_complete(prefix, work):
    for folder, copy in (
        ("docs", "doc/fp64sim"),
        ("configs", "fp64sim/configs"),
        ("examples", "fp64sim/examples"),
    ):
        for path in (ROOT / folder).glob("*.*"):
            assert (prefix / "share" / copy / path.name).read_bytes() == path.read_bytes()
    for arguments in ["init", "heat"], ["run", "heat.yaml", "--backend", "cpu", "--set", "grid.shape=16"]:
        subprocess.run([prefix / "bin/fp64sim", *arguments], cwd=work, check=True)
    assert summary(work / "runs/heat")["status"] == "complete"
    assert (work / "runs/heat/images/u-00001000.png").exists()


def test_an_installation(tmp_path):
    subprocess.run(["cmake", "--install", BUILD, "--prefix", tmp_path / "prefix"], check=True)
    assert_complete(tmp_path / "prefix", tmp_path)


def package(folder, generator, pattern):
    subprocess.run(["cpack", "-G", generator, "-B", folder], cwd=BUILD, check=True)
    (path,) = folder.glob(pattern)
    return path


@pytest.mark.full
def test_the_deb(tmp_path):
    deb = package(tmp_path, "DEB", "*.deb")
    depends = subprocess.check_output(["dpkg-deb", "--field", deb, "Depends"], text=True)
    for name in "g++", "openmpi-bin", "libhdf5-openmpi", "libpng", "libsleef":
        assert name in depends
    subprocess.run(["dpkg-deb", "--extract", deb, tmp_path / "root"], check=True)
    assert_complete(tmp_path / "root/usr", tmp_path)


@pytest.mark.full
def test_the_tarball(tmp_path):
    tarball = package(tmp_path, "TGZ", "*.tar.gz")
    subprocess.run(["tar", "-xf", tarball], cwd=tmp_path, check=True)
    assert_complete(tmp_path / tarball.name.removesuffix(".tar.gz"), tmp_path)
