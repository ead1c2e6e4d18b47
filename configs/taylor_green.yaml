# The Taylor-Green vortex at Re = 100: incompressible flow in 3D, projected at each Runge-Kutta stage.
# Each velocity stands on the cell's upper face along its axis.
grid: {shape: 48, size: 2*pi}
params: {Re: 100}
time: {end: 10, dt: "min(0.8 * dx, 0.2 * Re * dx^2)"}
boundary: periodic
define:
  flux(a, i, b, j): (a + a[j+1]) * (b + b[i+1]) / 4  # of a, along i, carried by b, along j
  carried(a, i, b, j): (flux(a, i, b, j) - flux(a, i, b, j)[j-1]) / dx
  rate(a, i): lap(a) / Re - carried(a, i, u, x) - carried(a, i, v, y) - carried(a, i, w, z)
fields:
  u: sin(x + dx/2) * cos(y) * cos(z)
  v: -cos(x) * sin(y + dy/2) * cos(z)
  w:
  p:
kernels:
  lap: {type: laplacian}
step:
  integrate: {u: "rate(u, x)", v: "rate(v, y)", w: "rate(w, z)"}
  method: rk4
  after:
    - solve: lap(p) == (u - u[x-1] + v - v[y-1] + w - w[z-1]) / dx
      for: p
    - u: u - (p[x+1] - p) / dx
      v: v - (p[y+1] - p) / dx
      w: w - (p[z+1] - p) / dx
monitors:
  every_time: 0.25
  values:
    energy: mean(u^2 + v^2 + w^2) / 2
    dissipation: -mean(u * lap(u) + v * lap(v) + w * lap(w)) / Re
images: {every_time: 5, fields: w, slice: {y: pi/4}}
