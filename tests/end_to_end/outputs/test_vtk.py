"""VTK's XDMF reader, which is ParaView's, finds a run's values at their coordinates and times."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.full

VTK = "vtk==9.5.2"  # from PyPI, since Debian's build lacks the reader
CONFIG = """
grid: {shape: [5, 7, 9], spacing: [0.5, 0.25, 2], origin: [-3, 10, 100]}
time: {steps: 5, dt: 0.125}
fields:
  u: x + 10*y + 1000*z
  v: [x, y, z]
  pair: [x * y, z * z]
step: {u: u + dt, v: v + 2*dt, pair: pair}
run: {backend: reference}
"""
READER = """
import json, sys
from vtkmodules.vtkCommonDataModel import vtkDataSet
from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline as Pipeline
from vtkmodules.vtkIOXdmf2 import vtkXdmfReader

reader = vtkXdmfReader()
reader.SetFileName(sys.argv[1])
reader.UpdateInformation()
frames = []
for time in reader.GetOutputInformation(0).Get(Pipeline.TIME_STEPS()):
    reader.UpdateTimeStep(time)
    grid = reader.GetOutputDataObject(0)
    while not isinstance(grid, vtkDataSet):
        grid = grid.GetBlock(0)
    cells, data = range(grid.GetNumberOfCells()), grid.GetCellData()
    arrays = [data.GetArray(i) for i in range(data.GetNumberOfArrays())]
    frame = {array.GetName(): [array.GetTuple(cell) for cell in cells] for array in arrays}
    frames.append({"time": time, "bounds": [grid.GetCell(cell).GetBounds() for cell in cells], **frame})
json.dump(frames, sys.stdout)
"""


@pytest.fixture(scope="module")
def read():
    venv = Path.home() / ".cache/fp64sim-tests" / VTK.replace("==", "-")
    if not (venv / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)
        subprocess.run([venv / "bin/pip", "install", "--quiet", "--no-deps", "--no-compile", VTK], check=True)
        (venv / "ready").touch()
    return lambda path: json.loads(subprocess.check_output([venv / "bin/python", "-c", READER, path]))


def assert_in_place(frames, steps, cells):
    assert [frame["time"] for frame in frames] == [0.125 * step for step in steps]
    for frame in frames:
        x, y, z = np.reshape(frame["bounds"], (cells, 3, 2)).mean(axis=-1).T
        t = frame["time"]
        wanted = {
            "u": [x + 10 * y + 1000 * z + t],
            "v": [x + 2 * t, y + 2 * t, z + 2 * t],
            "pair[0]": [x * y],
            "pair[1]": [z * z],
        }
        for name, channels in wanted.items():
            np.testing.assert_array_equal(np.transpose(frame[name]), channels, err_msg=name)


@pytest.mark.parametrize(
    ("snapshots", "cells"),
    [("{every: 2}", 5 * 7 * 9), ("{every: 2, stride: [2, 3, 4], precision: float32, compress: true}", 27)],
)
def test_a_series_and_the_final_state(product, read, snapshots, cells):
    out = product.run(product.config(CONFIG), "--set", f"snapshots={snapshots}", ranks=2)
    assert_in_place(read(out / "snapshots.xdmf"), [0, 2, 4, 5], cells)
    assert_in_place(read(out / "final.xdmf"), [5], 5 * 7 * 9)
