# One pass of a pressure solve a step, with its test for convergence, 1.4 GB.
grid: {shape: 384}
time: {steps: 24}
boundary: periodic
fields: {p: uniform(1), div: uniform(2) - 0.5}
kernels: {lap: {type: laplacian}}
step:
  - repeat: 1
    until: max(abs(lap(p) - div)) < 1e-9
    otherwise: continue
    do: {p: p + dx^2/7 * (lap(p) - div)}
