# Elastic waves, as velocity and stress on a staggered grid, fourth order: 9 channels and 3 of material, 1.6 GB.
grid: {shape: 256}
time: {steps: 32, dt: 0.2}
boundary: zero
fields:
  buoyancy: 0.9 + 0.1 * uniform(1)
  lambda: 0.9 + 0.1 * uniform(2)
  mu: 0.9 + 0.1 * uniform(3)
  v: {init: uniform(4), channels: 3}  # x, y, z
  s: {init: uniform(5), channels: 6}  # xx, yy, zz, xy, xz, yz
kernels:
  fx: &forward {type: derivative, axis: x, order: 4, stagger: forward}
  fy: {<<: *forward, axis: y}
  fz: {<<: *forward, axis: z}
  bx: &backward {type: derivative, axis: x, order: 4, stagger: backward}
  by: {<<: *backward, axis: y}
  bz: {<<: *backward, axis: z}
define:
  pressure: lambda * (bx(v[0]) + by(v[1]) + bz(v[2]))
step:
  - v:
      - v[0] + dt * buoyancy * (fx(s[0]) + by(s[3]) + bz(s[4]))
      - v[1] + dt * buoyancy * (bx(s[3]) + fy(s[1]) + bz(s[5]))
      - v[2] + dt * buoyancy * (bx(s[4]) + by(s[5]) + fz(s[2]))
  - s:
      - s[0] + dt * (pressure + 2 * mu * bx(v[0]))
      - s[1] + dt * (pressure + 2 * mu * by(v[1]))
      - s[2] + dt * (pressure + 2 * mu * bz(v[2]))
      - s[3] + dt * mu * (fy(v[0]) + fx(v[1]))
      - s[4] + dt * mu * (fz(v[0]) + fx(v[2]))
      - s[5] + dt * mu * (fz(v[1]) + fy(v[2]))
