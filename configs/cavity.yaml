# The lid-driven cavity at Re = 100: incompressible flow by projection, until it is steady.
# Each velocity stands on the cell's upper face along its axis, so the last one lies on the wall.
grid: {shape: {x: 64, y: 64}, size: {x: 1, y: 1}}
params: {Re: 100}
time: {end: 40, dt: 0.2 * Re * dx^2}
define:
  flux(a, i, b, j): (a + a[j+1]) * (b + b[i+1]) / 4  # of a, along i, carried by b, along j
  carried(a, i, b, j): (flux(a, i, b, j) - flux(a, i, b, j)[j-1]) / dx
  rate(a, i): lap(a) / Re - carried(a, i, u, x) - carried(a, i, v, y)
fields:
  u: {boundary: {x: zero, y_low: {dirichlet: 0}, y_high: {dirichlet: 1}}}
  v: {boundary: {y: zero, x: {dirichlet: 0}}}
  p: {boundary: reflect}
kernels:
  lap: {type: laplacian}
step:
  - u: where(ix < nx - 1, u + dt * rate(u, x), 0)
    v: where(iy < ny - 1, v + dt * rate(v, y), 0)
  - solve: lap(p) == (u - u[x-1] + v - v[y-1]) / (dx * dt)
    for: p
  - u: u - dt * (p[x+1] - p) / dx
    v: v - dt * (p[y+1] - p) / dx
monitors:
  values: {change: "max(abs(u - u[t-1])) / dt"}
  stop_when: change < 1e-4
probes:
  middle: {field: u, from: {x: 0.5 - dx/2, y: dy/2}, to: {x: 0.5 - dx/2, y: 1 - dy/2}, count: ny, every: 1000, last: true}
images: {every_time: 10, fields: [u, v]}
