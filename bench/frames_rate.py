#!/usr/bin/python3
"""A film filtered from its file, against reading the film alone and against stepping alone.

    bench/frames_rate.py build/fp64sim FOLDER [--frames 2000] [--side 128] [--dtype uint8] [--hdf5] [--cold]

Reading alone is a run whose step does nothing. Stepping alone has one frame in place of the film, and takes one step
in each trip through memory, as a film must; fused, it takes several. Each time is the whole command's, the least of
a few. The film is written into FOLDER, and removed again.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import h5py
import numpy as np

FILTER = [{"steady": "(film + film[t-1] + film[t-2] + film[t-3]) / 4"}, {"clean": "smooth(steady)"}]
JOBS = {  # whether each reads the film, and filters it
    "reading": (True, False, {}),
    "stepping": (False, True, {"FP64SIM_DEPTH": "1"}),
    "fused": (False, True, {}),
    "both": (True, True, {}),
}


def write_film(path: Path, frames: int, side: int, dtype: str) -> None:
    first = np.random.default_rng(0).integers(0, 200, (side,) * 3).astype(dtype)
    shape = (frames, *first.shape)
    if path.suffix == ".h5":
        with h5py.File(path, "w") as stored:
            film = stored.create_dataset("film", shape, dtype, chunks=(1, *first.shape))
            for number in range(frames):
                film[number] = first + number % 50
    else:
        with path.open("wb") as file:
            header = {"descr": first.dtype.str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            for number in range(frames):
                file.write((first + number % 50).tobytes())
    os.sync()


def config_of(film: Path, steps: int, reads: bool, filters: bool) -> dict[str, Any]:
    source = {"file": str(film), **({"frames": {"every": 1}} if reads else {"frame": 0})}
    if not filters:
        return {
            "time": {"steps": steps},
            "fields": {"film": source},
            "scalars": {"n": 0},
            "step": {"n": "n + 1"},
        }
    return {
        "time": {"steps": steps},
        "boundary": "nearest",
        "fields": {"film": source, "steady": {"scratch": True}, "clean": 0},
        "kernels": {"smooth": {"type": "gaussian", "sigma": 1, "radius": 2}},
        "step": FILTER,
    }


def run(command: list[str], film: Path, is_cold: bool, variables: dict[str, str]) -> tuple[float, float]:
    """Its seconds, and the most megabytes that it held."""
    if is_cold:
        with film.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    start = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | variables) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"{' '.join(command)} failed")
    return time.monotonic() - start, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("program")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--frames", type=int, default=2000)
    parser.add_argument("--side", type=int, default=128)
    parser.add_argument("--dtype", default="uint8")
    parser.add_argument("--hdf5", action="store_true", help="in chunks of one frame, in place of .npy")
    parser.add_argument(
        "--cold", action="store_true", help="drop the film from the page cache before each run"
    )
    cores = len(os.sched_getaffinity(0))
    parser.add_argument(
        "--threads", type=int, default=max(cores - 1, 1), help="by default, one core is left to read"
    )
    parser.add_argument("--repeats", type=int, default=2)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=given.folder) as name:
        folder = Path(name).resolve()
        film = folder / ("film.h5" if given.hdf5 else "film.npy")
        write_film(film, given.frames, given.side, given.dtype)
        print(
            f"{given.frames} frames of {given.side}^3, {film.stat().st_size / 1e9:.2f} GB; threads: {given.threads}"
        )
        seconds = {}
        for job, (reads, filters, variables) in JOBS.items():
            config = folder / f"{job}.yaml"
            config.write_text(json.dumps(config_of(film, given.frames, reads, filters)))
            options = [str(config), "--backend=cpu", f"--threads={given.threads}"]
            subprocess.run([given.program, "check", *options], check=True, capture_output=True)  # compiles
            command = [given.program, "run", *options, f"--out={folder / job}", "--fresh", "--quiet"]
            seconds[job], megabytes = min(
                run(command, film, given.cold, variables) for _ in range(given.repeats)
            )
            print(f"{job:9} {seconds[job]:7.2f} s {megabytes:6.0f} MB", flush=True)
        ratios = [seconds["both"] / max(seconds["reading"], seconds[job]) for job in ("stepping", "fused")]
        print("both take {:.2f} times the larger of reading and stepping, or {:.2f} if fused".format(*ratios))


if __name__ == "__main__":
    main()
