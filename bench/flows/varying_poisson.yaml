# One solve with a coefficient from 0.1 to 10, as beside hypre in bench/solvers.py. `run` prints its time.
grid: {shape: 256}
time: {steps: 1}
define:
  wave(a): sin(4 * pi * a / 256)
fields:
  f: normal(1)
  k: {init: 10^(wave(x) * wave(y) * wave(z)), boundary: nearest}
  u: {boundary: {dirichlet: 0}}
step: {solve: div(k * grad(u)) == f, for: u}
monitors: {values: {count: iterations(u)}}
