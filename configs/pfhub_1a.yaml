# PFHub benchmark 1a: spinodal decomposition in a periodic square, with steps far past Euler's limit.
#   dc/dt = M * laplacian(f'(c) - kappa * laplacian(c))
grid: {shape: {x: 200, y: 200}, origin: {x: -0.5, y: -0.5}}
params: {M: 5, kappa: 2, rho: 5}
time: {end: 1000, dt: 0.1 + t/40}  # the pattern changes ever more slowly
boundary: periodic
define:
  f(c): rho * (c - 0.3)^2 * (0.7 - c)^2
  slope(c): 2 * rho * (c - 0.3) * (0.7 - c) * (1 - 2*c)
fields:
  c: 0.5 + 0.01 * (cos(0.105*x) * cos(0.11*y) + (cos(0.13*x) * cos(0.087*y))^2
                   + cos(0.025*x - 0.15*y) * cos(0.07*x - 0.02*y))
kernels:
  lap: {type: laplacian}
step:
  integrate: {c: M * lap(slope(c) - kappa * lap(c))}
  method: rkl2
  euler_dt: 2 / (M * 8/dx^2 * (3 + kappa * 8/dx^2))  # 8/dx^2 bounds lap, and 3 bounds f''
monitors:
  every: 10
  values:
    free_energy: sum(f(c) - kappa/2 * c * lap(c)) * dx * dy
images: {every_time: 500, range: [0.3, 0.7]}
