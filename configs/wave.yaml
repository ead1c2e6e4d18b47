# An acoustic wave in layered ground, from a point source to a line of receivers.
#   d2p/dt2 = c^2 * laplacian(p) + source
# Units are metres and seconds. Along the walls lies a perfectly matched layer (a convolutional PML), which
# swallows the wave with no echo. It adds a fading memory to each derivative across it: psi, and then zeta.
grid: {shape: [90, 60, 120], spacing: 10}
params:
  slow: 1500      # the speed above the interface
  fast: 2500      # and below it
  interface: 350
  frequency: 15   # the wavelet's peak, in Hz
  delay: 1.2 / frequency
  layer: 120      # the PML's thickness
time: {end: 0.54, dt: 0.0015}  # with order 8, stable up to 0.45 * dx / fast
boundary: zero
define:
  # These five, and psi and zeta, have a channel for each axis.
  to_wall: ['min(x, nx*dx - x)', 'min(y, ny*dy - y)', 'min(z, nz*dz - z)']
  damping: 40 * fast / layer * (1 - to_wall / layer)^3
  slope: [ddx(p), ddy(p), ddz(p)]
  psi_slope: ['ddx(psi[0])', 'ddy(psi[1])', 'ddz(psi[2])']
  curvature: [dxx(p), dyy(p), dzz(p)]
  # A step of dm/dt = -damping * (m + f) - frequency * m. The `where` saves all work outside the layer.
  remember(m, f): where(to_wall < layer, (m - dt * damping * f) / (1 + dt * (damping + frequency)), m)
  pml: channel_sum(where(to_wall < layer + 4*dx, psi_slope + zeta, 0))  # psi_slope reaches 4 cells further
  phase: (pi * frequency * (t - delay))^2
fields:
  c: where(z > interface, slow, fast)
  p: 0
  psi: [0, 0, 0]
  zeta: [0, 0, 0]
kernels:
  lap: {type: laplacian, order: 8}
  ddx: {type: derivative, order: 8, axis: x}
  ddy: {type: derivative, order: 8, axis: y}
  ddz: {type: derivative, order: 8, axis: z}
  dxx: {type: derivative, order: 8, axis: x, degree: 2}
  dyy: {type: derivative, order: 8, axis: y, degree: 2}
  dzz: {type: derivative, order: 8, axis: z, degree: 2}
step:
  - psi: remember(psi, slope)
  - zeta: remember(zeta, curvature + psi_slope)
  - p: 2*p - p[t-1] + (c * dt)^2 * (lap(p) + pml)
sources:
  # A Ricker wavelet. `rate` supplies one dt and the cell's volume, and a wave needs a second dt.
  # At a distance r, the direct wave is the wavelet over 4 pi r.
  - field: p
    at: {x: 405, y: 305, z: 705}
    rate: slow^2 * dt * (1 - 2*phase) * exp(-phase)
probes:
  receivers: {field: p, from: {x: 505, y: 305, z: 705}, to: {x: 1005, y: 305, z: 705}, count: 11}
images: {every: 60, fields: [p], slice: {y: 305}}
