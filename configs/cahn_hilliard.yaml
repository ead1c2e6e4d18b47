# Cahn-Hilliard: a mixture separates into two phases, c = -1 and c = 1.
#   dc/dt = laplacian(mu),  mu = c^3 - c - kappa * laplacian(c)
grid: {shape: 48}
params: {kappa: 1}
time: {end: 40, dt: 0.01}  # stable up to 2 / (144 * kappa + 24)
boundary: periodic
fields:
  c: 0.2 * uniform(1) - 0.1
  mu: {scratch: true}  # the chemical potential, which need not be saved
kernels:
  lap: {type: laplacian}
step:  # two stages, so the second sees the new mu
  - mu: c^3 - c - kappa * lap(c)
  - c: c + dt * lap(mu)
monitors:
  every: 500
  values:
    mixture: mean(c)  # conserved
    free_energy: mean((c^2 - 1)^2 / 4 - kappa / 2 * c * lap(c))  # falls
images: {every: 1000, range: [-1, 1]}
