# A varying dt, scalars in a wall and a source, two integrators, and costly expressions under shifts.
grid: {shape: [10, 9, 21], size: 1}
scalars: {inflow: 1, passes: 0}
time: {end: 0.1, dt: 0.3 * dx / max(abs(u))}
boundary: {x: nearest, y: periodic, z: reflect}
define:
  limited(a, b): (a*b + abs(a*b)) / (a + b + 1e-30)
  face(q, axis): q + limited(q - q[axis-1], q[axis+1] - q) / 2
  flux(axis): face(u, axis)^2 / 2 * (1 + mod(y, 1)/9) * mean(u)
  outflow(axis): flux(axis) - flux(axis)[axis-1]
kernels:
  lap: {type: laplacian}
fields:
  u: {init: 1 + x * y * (1 - z), boundary: {x_low: {dirichlet: inflow + t}}}
  c: {init: x^2 + z, boundary: {z_high: {neumann: t}}}
step:
  - integrate: {u: -outflow(x) / dx - outflow(y) / dy}
    method: ssprk3
    after: {u: "min(u, 1.7 + t)"}
  - integrate: {c: 0.2 * lap(u * c)}
    method: rkl2
    euler_dt: dx^2 / max(u)
    before: {passes: passes + 1}
  - inflow: (inflow + mean(u)) / 2
    u: u + dt * (inflow - 1)
sources: [{field: c, at: {x: 0.5, y: 0.1, z: 0.4}, rate: inflow / 100}]
monitors:
  every_time: 0.03
  values: {m: mean(c), variance: mean((c - m)^2), stages: passes, step_size: dt}
probes:
  middle: {field: u, every_time: 0.02, at: {x: 0.1, y: 0.5, z: 0.5}}
