"""The types of python/bindings/module.cpp."""

from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Array: TypeAlias = NDArray[np.float64]
_Path = str | PathLike[str]

class AxisLabel:
    def __init__(
        self, name: str, attributes: dict[str, str], coordinates: list[float], digits: int, /
    ) -> None: ...

_Input: TypeAlias = tuple[_Array, list[AxisLabel]]

class Yaml:
    def __init__(self, path: _Path, text: str | None, /) -> None: ...

class Changes:
    def __init__(
        self,
        set: list[str],
        fields: dict[str, _Input],
        arrays: dict[str, _Input],
        field_files: dict[str, str],
        /,
    ) -> None: ...

class Options:
    backend: str | None
    devices: str | None
    ranks: int | None
    threads: int | None
    decomposition: list[int] | None
    communicator: int | None
    def __init__(self, shows_progress: bool, /) -> None: ...

class FolderOptions:
    out: _Path | None
    fresh: bool
    restart: _Path | None
    walltime_seconds: float | None

class ConvOptions:
    padding: str
    strides: list[int]
    dilations: list[int]
    layout: str | None
    axes: str | None
    groups: int
    transpose: bool
    output_padding: list[int]
    boundary: str
    flip: bool
    method: str | None
    dtype: str

class Series:
    steps: list[int]
    times: list[float]
    values: _Array

class _Fields:
    step: int
    time: float
    def field_names(self) -> list[str]: ...
    def scalar_names(self) -> list[str]: ...
    def scalar(self, name: str, /) -> float: ...
    def past_levels(self, name: str, /) -> int: ...
    def field(self, name: str, level: int, /) -> _Array: ...

class _Tables:
    def monitor_names(self) -> list[str]: ...
    def probe_names(self) -> list[str]: ...
    def monitor(self, name: str, /) -> Series: ...
    def probe(self, name: str, /) -> Series: ...

class SavedState(_Fields): ...

class Results(_Tables):
    folder: Path
    summary: str
    def __init__(self, folder: _Path, /) -> None: ...
    def last_state(self) -> SavedState: ...
    def snapshot_steps(self) -> list[int]: ...
    def snapshot(self, step: int, /) -> SavedState: ...

class Simulation(_Fields, _Tables):
    finished: bool
    def __init__(self, config: Yaml, changes: Changes, options: Options, /) -> None: ...
    def advance(self, steps: int, /) -> None: ...
    def run(self) -> None: ...
    def reset(self, changes: Changes, /) -> None: ...
    def save(self, file: _Path, /) -> None: ...
    def set_field(self, name: str, values: _Input, level: int, /) -> None: ...
    def set_scalar(self, name: str, value: float, /) -> None: ...
    def local(self, name: str, /) -> tuple[_Array, list[int]]: ...

def version() -> str: ...
def parse_duration(text: str, /) -> float | None: ...
def run(config: Yaml, folder: FolderOptions, changes: Changes, options: Options, /) -> Results: ...
def convolve(
    input: _Input, weights: _Input, bias: list[_Input], conv: ConvOptions, options: Options, /
) -> _Array: ...
def set_package_folders(folders: list[str], /) -> None: ...
def run_command_line(words: list[str], /) -> int: ...
def end_idle_threads() -> None: ...
