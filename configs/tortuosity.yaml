# The tortuosity of a porous solid: how much its pores slow steady diffusion along x.
# For a scan of your own, give `pore` a file of ones and zeros, and remove `noise`, `blur` and `setup`.
grid: {shape: 64}
time: {steps: 1}
boundary: reflect
define:
  flux(axis): pore * pore[axis+1] * (c - c[axis+1])  # through the cell's upper face
fields:
  noise: normal(1)
  pore:
  c: {init: 1 - x/nx, boundary: {x_low: {dirichlet: 1}, x_high: {dirichlet: 0}}}
kernels:
  blur: {type: gaussian, sigma: 2}
setup:
  pore: blur(noise) > 0.02
step:
  solve: div(pore * grad(c)) == 0
  for: c
monitors:
  values:
    porosity: mean(pore)
    # 1 if a path crosses the sample. Even one that winds through every cell dissipates more than this.
    percolates: sum(flux(x)^2 + flux(y)^2 + flux(z)^2) > 0.1 / (nx * ny * nz)
    tortuosity: where(percolates, porosity / (nx * mean(flux(x))), 1/0)  # infinite without a path
    iterations: iterations(c)
images: {every: 1, fields: [pore, c]}
