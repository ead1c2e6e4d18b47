"""A build that lacks something names it, with the command that installs it."""

import shutil

from product import ROOT


def refusal(product, *options, env=None):
    done = product.call("-S", ROOT, "-B", "build", *options, program=shutil.which("cmake"), env=env, expect=1)
    return " ".join(done.stderr.split())


def test_all_missing_libraries_are_named_at_once(product):
    said = refusal(
        product, "-DCMAKE_DISABLE_FIND_PACKAGE_HDF5=ON", "-DCMAKE_DISABLE_FIND_PACKAGE_yaml-cpp=ON"
    )
    assert "lacks: HDF5, yaml-cpp." in said
    assert "sudo apt-get install libhdf5-dev libyaml-cpp-dev With" in said
    assert "conda install -c conda-forge hdf5 yaml-cpp " in said


def test_a_missing_compiler_is_named(product, monkeypatch):
    monkeypatch.delenv("CXX", raising=False)
    options = (
        "-GNinja",
        f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}",
        "-DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF",
    )
    said = refusal(product, *options, "-DCMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH=OFF")
    assert "lacks: a C++20 compiler." in said and "apt-get install g++" in said
