# An equation that is not linear, from a start at which its Jacobian is singular and its whole step overshoots.
grid: {shape: {x: 14, y: 9}}
time: {steps: 2}
fields:
  u: {boundary: {x_low: {neumann: 9 + t}, x_high: reflect, y: periodic}}
kernels:
  lap: {type: laplacian}
step:
  solve: lap(u) == u^2 * sinh(u) - iy / 9
  for: u
  tolerance: 1e-13
