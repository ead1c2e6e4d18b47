# A linear equation inside an integrator, under a step that varies, on sides with odd factors.
grid: {shape: [6, 9, 14]}
time: {steps: 2, dt: 0.5 / (1 + max(abs(p)))}
boundary: {x: periodic, y: reflect, z: reflect}
fields:
  c: mod(ix * iy + iz, 5) / 5
  p: {boundary: {z_low: {dirichlet: t}}}
kernels:
  lap: {type: laplacian}
step:
  integrate: {c: "(p[z+1] - p[z-1]) / 4 - c"}
  method: euler
  before: {solve: lap(p) - (ix < 2) * p / 8 == c, for: p, tolerance: 1e-14}
