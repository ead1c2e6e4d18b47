"""The workloads on other people's software. Each peer compiles when it is made, and is imported only then."""

import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from equations import EQUATIONS, Expression, Offset

Fields = dict[str, np.ndarray]
Setting = dict[str, int]


class Peer(ABC):
    label: str
    package: str
    workloads: Sequence[str]
    settings: list[Setting]  # the blockings to try
    reach: int

    @abstractmethod
    def __init__(self, workload: str, start: Fields) -> None: ...

    @abstractmethod
    def advance(self, steps: int, setting: Setting) -> float:
        """Returns the seconds that the steps took."""

    @abstractmethod
    def field(self, name: str) -> np.ndarray: ...


class Devito(Peer):
    """All its optimizations, with OpenMP. Times come from its own profiler, so they leave Python out."""

    label, package = "Devito", "devito"
    workloads = tuple(EQUATIONS)

    def __init__(self, workload: str, start: Fields) -> None:
        import devito

        devito.configuration["language"] = "openmp"
        devito.configuration["log-level"] = "ERROR"
        equations, shape = EQUATIONS[workload], start["u"].shape
        self.reach, self.time = equations.reach, 0
        grid = devito.Grid(shape=shape, dtype=np.float64)
        self.functions = {}
        for name, levels in equations.levels.items():
            common = {"name": name, "grid": grid, "space_order": self.reach}
            function = (
                devito.TimeFunction(**common, time_order=levels - 1)
                if levels > 1
                else devito.Function(**common)
            )
            function.data[:] = start[name]
            self.functions[name] = function

        def at(field: str, offset: Offset = (0, 0, 0), back: int = 0) -> Expression:
            when = [grid.stepping_dim - back] if equations.levels[field] > 1 else []
            return self.functions[field][(*when, *(d + o for d, o in zip(grid.dimensions, offset)))]

        updates = [devito.Eq(at(name, back=-1), value) for name, value in equations.step(at).items()]
        self.operator = devito.Operator(updates, opt="advanced")
        self.operator.cfunction  # noqa: B018 (reading it compiles)
        blocks = [(8, 8), (16, 16), (32, 8), (32, 32), (128, 16), (128, 64)]
        self.settings = [
            {"x0_blk0_size": min(a, shape[0]), "y0_blk0_size": min(b, shape[1])} for a, b in blocks
        ]

    def advance(self, steps: int, setting: Setting) -> float:
        profile = self.operator.apply(time_m=self.time, time_M=self.time + steps - 1, **setting)
        self.time += steps
        return sum(section.time for section in profile.values())

    def field(self, name: str) -> np.ndarray:
        data = np.asarray(self.functions[name].data)
        return data[self.time % len(data)] if data.ndim == 4 else data


class Pystencils(Peer):
    """Fixed shapes, OpenMP, and its own vectorizer or the compiler's; it is called on strips of rows, for the cache."""

    label, package = "pystencils", "pystencils"
    workloads = tuple(EQUATIONS)

    def __init__(self, workload: str, start: Fields) -> None:
        import pystencils as ps

        sys.setrecursionlimit(20_000)  # it walks a sum of 343 taps by recursion

        equations = EQUATIONS[workload]
        self.reach = r = equations.reach
        self.rows = start["u"].shape[1]
        # The newest level comes first, and the last one is the one to be written.
        self.levels = {
            name: [np.pad(start[name], r) for _ in range(n)] for name, n in equations.levels.items()
        }
        fields = {
            name: ps.Field.create_from_numpy_array(name, array) for name, array in self.arrays().items()
        }

        def at(field: str, offset: Offset = (0, 0, 0), back: int = 0) -> Expression:
            return fields[f"{field}{back % len(self.levels[field])}"][offset]

        updates = [ps.Assignment(at(name, back=-1), value) for name, value in equations.step(at).items()]
        simplified = ps.simp.sympy_cse(ps.AssignmentCollection(updates))
        strip = slice(ps.TypedSymbol("first_row", "int64"), ps.TypedSymbol("end_row", "int64"))
        # Debian keeps its own NumPy's headers among Python's, where they would be found first.
        compiler = ps.jit.cpu.GccInfo(extra_cxxflags=[f"-I{np.get_include()}"])
        self.kernels = []
        for vectorize in (False, True):
            config = ps.CreateKernelConfig(target=ps.Target.CurrentCPU, jit=ps.jit.CpuJit(compiler))
            config.iteration_slice = (slice(r, -r), strip, slice(r, -r))
            config.cpu.openmp.enable = True
            config.cpu.vectorize.enable = vectorize
            self.kernels.append(ps.create_kernel(simplified, config).compile())
        self.settings = [
            {"vectorize": v, "rows": min(n, self.rows)} for v in (0, 1) for n in (16, 64, self.rows)
        ]

    def arrays(self) -> Fields:
        return {f"{name}{k}": array for name, levels in self.levels.items() for k, array in enumerate(levels)}

    def advance(self, steps: int, setting: Setting) -> float:
        kernel, end = self.kernels[setting["vectorize"]], self.reach + self.rows
        begin = time.perf_counter()
        for _ in range(steps):
            for row in range(self.reach, end, setting["rows"]):
                kernel(**self.arrays(), first_row=row, end_row=min(row + setting["rows"], end))
            for levels in self.levels.values():
                levels.insert(0, levels.pop())
        return time.perf_counter() - begin

    def field(self, name: str) -> np.ndarray:
        return self.levels[name][0][(slice(self.reach, -self.reach),) * 3]


class PyTorch(Peer):
    """conv3d in float64, a few planes at a time: on the whole volume it would unfold 27 copies of it."""

    label, package = "PyTorch", "torch"
    workloads = ("conv9",)
    reach = 1

    def __init__(self, workload: str, start: Fields) -> None:
        import torch

        config = yaml.safe_load((Path(__file__).parent / f"workloads/{workload}.yaml").read_text())
        weights = np.array(config["kernels"]["W"]["weights"], float)
        weights /= weights.sum(axis=(0, 1, 2, 3))
        self.weights = torch.tensor(weights.transpose(4, 3, 0, 1, 2)).contiguous()
        padded = np.pad(np.moveaxis(start["u"], -1, 0), [(0, 0), (1, 1), (0, 0), (0, 0)])
        self.levels: list[Any] = [torch.tensor(padded[None]).contiguous() for _ in range(2)]
        self.conv3d = torch.nn.functional.conv3d
        self.settings = [{"planes": 1}, {"planes": 8}]

    def advance(self, steps: int, setting: Setting) -> float:
        begin = time.perf_counter()
        for _ in range(steps):
            old, new = self.levels
            for z in range(0, old.shape[2] - 2, setting["planes"]):
                slab = self.conv3d(old[:, :, z : z + setting["planes"] + 2], self.weights, padding=(0, 1, 1))
                new[:, :, z + 1 : z + 1 + slab.shape[2]] = slab
            self.levels.reverse()
        return time.perf_counter() - begin

    def field(self, name: str) -> np.ndarray:
        return np.moveaxis(self.levels[0].numpy()[0, :, 1:-1], 0, -1)


PEERS: list[type[Peer]] = [Devito, Pystencils, PyTorch]
