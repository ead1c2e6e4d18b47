"""For scripts/check-wheel: imports the modules in the order given, and then uses each together with fp64sim."""

import importlib
import sys

import numpy as np

modules = {name: importlib.import_module(name) for name in sys.argv[1:]}
fp64sim, h5py, netcdf, torch, mpi = (
    modules[name] for name in ("fp64sim", "h5py", "netCDF4", "torch", "mpi4py.MPI")
)
rank = mpi.COMM_WORLD.rank
random = np.random.default_rng(1)
x, w = random.normal(size=(1, 2, 40, 40, 40)), random.normal(size=(3, 2, 3, 3, 3))

expected = torch.nn.functional.conv3d(torch.tensor(x), torch.tensor(w)).numpy()
got = fp64sim.conv3d(x, w, layout="pytorch", padding="valid")
assert np.abs(got - expected).max() < 1e-12

with netcdf.Dataset(f"start{rank}.nc", "w") as file:
    for axis in "zyx":
        file.createDimension(axis, 40)
    file.createVariable("u", "f8", tuple("zyx"), zlib=True)[...] = x[0, 0]
with open(f"shift{rank}.yaml", "w") as file:
    file.write(f"time: {{steps: 3}}\nboundary: periodic\nfields: {{u: {{file: start{rank}.nc}}}}\n")
    file.write("step:\n  u: u[z+1]\n")
mpi.COMM_WORLD.barrier()
simulation = fp64sim.Simulation("shift0.yaml", comm=mpi.COMM_WORLD, decomposition=(2, 1, 1), quiet=True)
simulation.run()
simulation.save("shifted.h5")
with h5py.File("shifted.h5") as file:
    assert (file["fields/u"][...] == np.roll(x[0, 0], -3, axis=0)).all()
