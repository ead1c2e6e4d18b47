# A direct solve of fourth order, with sines, cosines and a periodic axis of prime length.
grid: {shape: [6, 11, 12]}
time: {steps: 3}
boundary: {y: periodic, x: reflect, z: mirror}
fields:
  c: mod(ix * iy + iz, 5) / 5
  p: {boundary: {x_low: {dirichlet: t}, x_high: {neumann: z / 8}}}
kernels:
  lap: {type: laplacian}
step:
  - {solve: p + (1 + t) * lap(lap(p)) / 4 == c, for: p, tolerance: 1e-14}
  - c: c - p / 2
