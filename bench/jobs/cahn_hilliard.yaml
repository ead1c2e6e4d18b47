# Two stages with a Laplacian in each, 1.2 GB.
grid: {shape: 416}
time: {steps: 48, dt: 0.005}
boundary: reflect
fields: {c: 0.2 * uniform(1) - 0.1, mu: }
kernels: {lap: {type: laplacian}}
step:
  - mu: c^3 - c - 0.5 * lap(c)
  - c: c + dt * lap(mu)
