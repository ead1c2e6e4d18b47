#!/usr/bin/python3
"""What natural spellings cost, against the same problem written for speed.

    bench/spellings.py build/fp64sim [--only NAME ...] [--rounds N] [OPTIONS OF RUN]

The two runs of a pair take turns, and the quickest of each counts. Compiling is left out.
"""

import argparse
import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

PLATE = """
grid: {shape: {x: 512, y: 256}, size: {x: 2, y: 1}}
params: {alpha: 0.5, width: 0.1}
time: {steps: 4000, dt: 0.2 * dx^2 / alpha}
boundary: reflect
define:
  heater: exp(-((x - 1.4)^2 + (y - 0.6)^2) / width^2) / (pi * width^2)
kernels: {lap: {type: laplacian}}
fields:
  T: {init: 0, boundary: {x_low: {dirichlet: 0}}}
"""

STRETCHED = """
grid: {shape: {x: 512, y: 512}, size: {x: 1, y: 1}}
params: {b: 2.5}
time: {steps: 1}
define:
  X(p): (1 + tanh(b * (2*p - 1)) / tanh(b)) / 2
  width(a, h): X(a + h/2) - X(a - h/2)
  gap(a, h): where(a < 0, 2*X(h/2), where(a > 1 - h, 2*X(h/2), X(a + h) - X(a)))
  flux(a, h): (u[a+1] - u) / gap(a, h)
  change(a, h): flux(a, h) - flux(a, h)[a-1]
  exact: sin(pi*X(x)) * sin(pi*X(y))
fields:
  u: {boundary: {dirichlet: 0}}
"""

STRETCHED_BY_FORMULAS = """
step:
  solve: change(x, dx) * width(y, dy) + change(y, dy) * width(x, dx)
    + 2*pi^2 * exact * width(x, dx) * width(y, dy) == 0
  for: u
"""

STRETCHED_BY_FIELDS = """
  cx: {init: "width(y, dy) / gap(x, dx)", boundary: {constant: "width(y, dy) / (2*X(dx/2))"}}
  cy: {init: "width(x, dx) / gap(y, dy)", boundary: {constant: "width(x, dx) / (2*X(dy/2))"}}
  f: 2*pi^2 * exact * width(x, dx) * width(y, dy)
step:
  solve: cx * (u[x+1] - u) - cx[x-1] * (u - u[x-1]) + cy * (u[y+1] - u) - cy[y-1] * (u - u[y-1]) + f == 0
  for: u
"""

BOX = """
grid: {shape: 96}
time: {steps: 200}
boundary: nearest
kernels: {lap: {type: laplacian}}
define:
  mean_of(a, b): 2 * a * b / (a + b)
  spot: exp(-((x - 48)^2 + (y - 48)^2 + (z - 48)^2) / 200)
fields:
  u: uniform(1)
  k: 1 + uniform(2)
"""

FACES_BY_FIELDS = """
  kx: 0
  ky: 0
  kz: 0
setup: {kx: "mean_of(k, k[x+1])", ky: "mean_of(k, k[y+1])", kz: "mean_of(k, k[z+1])"}
step:
  u: u + 0.05 * (kx * (u[x+1] - u) - kx[x-1] * (u - u[x-1]) + ky * (u[y+1] - u) - ky[y-1] * (u - u[y-1])
    + kz * (u[z+1] - u) - kz[z-1] * (u - u[z-1]))
"""

WAVE = """
grid: {shape: 192}
time: {steps: 24}
boundary: zero
kernels:
  lap: {type: laplacian, order: 8}
  ddx: {type: derivative, axis: x, order: 8}
  ddy: {type: derivative, axis: y, order: 8}
  ddz: {type: derivative, axis: z, order: 8}
  dxx: {type: derivative, axis: x, order: 8, degree: 2}
  dyy: {type: derivative, axis: y, order: 8, degree: 2}
  dzz: {type: derivative, axis: z, order: 8, degree: 2}
"""

BARE_WALLS = """
fields: {p: uniform(1), c: 0.05 + 0.01*uniform(2)}
step:
  p: 2*p - p[t-1] + c * lap(p)
"""

# A convolutional PML of 16 cells. Each memory field matters only near two faces.
ABSORBING_LAYER = """
define:
  near(a, cells): a < cells or a > 192 - cells
  b(a): 1 - 0.1 * (max(16 - a, a - 176, 0) / 16)^2
  psi(a, old, d1): where(near(a, 16), b(a)*old + (b(a) - 1)*d1(p), old)
  zeta(a, old, memory, d1, d2): where(near(a, 16), b(a)*old + (b(a) - 1)*(d2(p) + d1(memory)), old)
  extra(a, first, second, d1): where(near(a, 20), d1(first) + second, 0)
fields: {p: uniform(1), c: 0.05 + 0.01*uniform(2), px: 0, py: 0, pz: 0, qx: 0, qy: 0, qz: 0}
step:
  - px: psi(x, px, ddx)
    py: psi(y, py, ddy)
    pz: psi(z, pz, ddz)
  - qx: zeta(x, qx, px, ddx, dxx)
    qy: zeta(y, qy, py, ddy, dyy)
    qz: zeta(z, qz, pz, ddz, dzz)
  - p: 2*p - p[t-1] + c * (lap(p) + extra(x, px, qx, ddx) + extra(y, py, qy, ddy) + extra(z, pz, qz, ddz))
"""


@dataclass(frozen=True)
class Pair:
    natural: str
    quick: str
    quick_is: str = "with its formulas in fields"


PAIRS = {
    "plate": Pair(
        PLATE + "step: {T: T + dt * (alpha * lap(T) + heater)}",
        PLATE + "  stored: heater\nstep: {T: T + dt * (alpha * lap(T) + stored)}",
    ),
    "stretched": Pair(STRETCHED + STRETCHED_BY_FORMULAS, STRETCHED + STRETCHED_BY_FIELDS),
    "pulse": Pair(
        BOX + "step: {u: u + 0.1 * lap(u) + sin(0.1 * t) * spot}",
        BOX + "  stored: spot\nstep: {u: u + 0.1 * lap(u) + sin(0.1 * t) * stored}",
    ),
    "arrhenius": Pair(
        BOX + "step: {u: u + 0.1 * lap(u) - u * exp(-k / 0.3)}",
        BOX + "  rate: exp(-k / 0.3)\nstep: {u: u + 0.1 * lap(u) - u * rate}",
    ),
    "conductivity": Pair(BOX + "step: {u: u + 0.05 * div(k * grad(u))}", BOX + FACES_BY_FIELDS),
    "absorbing_layer": Pair(WAVE + ABSORBING_LAYER, WAVE + BARE_WALLS, "without the layer"),
}


def step_seconds(program: str, config: Path, options: list[str]) -> float:
    out = config.with_suffix("")
    subprocess.run(
        [program, "run", str(config), "--out", str(out), "--fresh", "--quiet", *options], check=True
    )
    return float(json.loads((out / "summary.json").read_text())["step_seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("program")
    parser.add_argument("--only", nargs="+", choices=PAIRS, default=list(PAIRS))
    parser.add_argument("--rounds", type=int, default=3)
    args, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in args.only:
            pair = PAIRS[name]
            configs = [Path(folder) / "natural.yaml", Path(folder) / "quick.yaml"]
            for config, text in zip(configs, (pair.natural, pair.quick), strict=True):
                config.write_text(text)
                subprocess.run(
                    [args.program, "check", str(config), *options], check=True, capture_output=True
                )
            rounds = [
                [step_seconds(args.program, each, options) for each in configs] for _ in range(args.rounds)
            ]
            natural, quick = map(min, zip(*rounds, strict=True))
            print(
                f"{name}: {natural:.3f} s, {natural / quick:.2f} times {quick:.3f} s {pair.quick_is}",
                flush=True,
            )


if __name__ == "__main__":
    main()
