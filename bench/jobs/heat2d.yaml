# The 5-point heat equation on a 2D grid, 1.1 GB.
grid: {shape: {x: 8192, y: 8192}}
time: {steps: 96}
boundary: zero
fields: {u: 1 + uniform(1)}
kernels: {lap: {type: laplacian}}
step: {u: u + 0.2 * lap(u)}
