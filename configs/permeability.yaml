# The permeability of a porous solid: slow flow of water along x, through a cubic array of spheres.
# For a scan of your own, give `pore` a file of ones and zeros, and remove `shape` and `drag`. The sample repeats.
grid: {shape: 64, spacing: 1e-6}
params:
  viscosity: 1e-3
  push: 1e4  # the fall in pressure, in Pa/m
  solid_fraction: 0.216
  side: nx * dx
  radius: side * cbrt(3 * solid_fraction / (4 * pi))
time: {steps: 1}
boundary: periodic
define:
  # Each velocity lies on the cell's lower face, and stays 0 unless both sides are pores.
  balance(q, axis, force): pore * pore[axis-1] * (viscosity * lap(q) - (p - p[axis-1]) / dx + force)
fields:
  pore: (x - side/2)^2 + (y - side/2)^2 + (z - side/2)^2 > radius^2
  u:
  v:
  w:
  p:
kernels:
  lap: {type: laplacian}
step:
  solve:
    - balance(u, x, push) == 0
    - balance(v, y, 0) == 0
    - balance(w, z, 0) == 0
    - pore * (u[x+1] - u + v[y+1] - v + w[z+1] - w) == 0
  for: [u, v, w, p]
  tolerance: 1e-6
monitors:
  values:
    porosity: mean(pore)
    permeability: viscosity * mean(u) / push  # in m^2
    drag: side^3 / (6 * pi * radius * permeability)  # over that of a lone sphere. Zick and Homsy give 7.442
    iterations: iterations(p)
images: {every: 1, fields: [u, p]}
