import subprocess

import h5py

CONFIGS = ["heat"]


def prepare():
    subprocess.run("fp64sim run heat.yaml --set grid.shape=8 --set time.steps=2".split(), check=True)


def verify(names):
    with h5py.File("runs/heat/final.h5") as file:
        assert names["checksum"](file["fields/u"][...]) == file["fields/u"].attrs["checksum"]
