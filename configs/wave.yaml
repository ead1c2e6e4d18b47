# An acoustic wave in layered ground, from a point source to a line of receivers.
#   d2p/dt2 + damping * dp/dt = c^2 * laplacian(p) + source
# Units are metres and seconds. The damping is zero but near the walls, where it swallows the echoes.
grid: {shape: [100, 80, 140], spacing: 10}
params:
  slow: 1500      # the speed above the interface
  fast: 2500      # and below it
  interface: 350
  frequency: 15   # the wavelet's peak, in Hz
  delay: 1.2 / frequency
  sponge: 200     # the damping layer's thickness
time: {end: 0.54, dt: 0.0015}  # with order 8, stable up to 0.45 * dx / fast
boundary: zero
define:
  to_wall: min(x, nx*dx - x, y, ny*dy - y, z, nz*dz - z)
  phase: (pi * frequency * (t - delay))^2
fields:
  c: where(z > interface, slow, fast)
  loss: 120 * dt * max(0, 1 - to_wall / sponge)^2  # damping * dt / 2
  p: 0
kernels:
  lap: {type: laplacian, order: 8}
step:
  p: (2*p - (1 - loss) * p[t-1] + (c * dt)^2 * lap(p)) / (1 + loss)
sources:
  # A Ricker wavelet. `rate` supplies one dt and the cell's volume, and a wave needs a second dt.
  # At a distance r, the direct wave is the wavelet over 4 pi r.
  - field: p
    at: {x: 405, y: 405, z: 705}
    rate: slow^2 * dt * (1 - 2*phase) * exp(-phase)
probes:
  receivers: {field: p, from: {x: 505, y: 405, z: 705}, to: {x: 1005, y: 405, z: 705}, count: 11}
images: {every: 60, slice: {y: 405}}
