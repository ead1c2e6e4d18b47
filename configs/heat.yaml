# The heat equation: a hot spot spreads through a periodic box.
#   du/dt = alpha * laplacian(u)
grid: {shape: 128, size: 1.0}
params: {alpha: 0.01}
time: {steps: 1000, dt: dx^2 / (8 * alpha)}  # stable up to dx^2 / (6 * alpha)
boundary: periodic
fields:
  u: exp(-((x-0.5)^2 + (y-0.5)^2 + (z-0.5)^2) / 0.01)
kernels:
  lap: {type: laplacian}
step:
  u: u + dt * alpha * lap(u)
monitors:
  every: 100
  values:
    heat: sum(u) * dx * dy * dz  # conserved
    peak: max(u)
images: {every: 250}  # of the middle of z
checkpoint: {every: 250}
