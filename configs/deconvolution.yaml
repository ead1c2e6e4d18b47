# Richardson-Lucy deconvolution: sharpen a blurred microscope volume.
# This one blurs a known specimen first. For your own data, set `seen: {file: stack.npy}`,
# and remove `specimen`, the first stage of `setup` and the monitor `error`.
grid: {shape: [48, 96, 96], origin: [-24, -48, -48]}
time: {steps: 100}  # a step is an iteration
boundary: periodic
define:
  shell: abs(sqrt(x^2 + y^2 + (2*z)^2) - 34) < 2
  beads: (abs(x) - 4)^2 + y^2 + z^2 < 6
fields:
  specimen: 0.05 + shell + 3 * beads
  seen:
  estimate:
  coverage:  # the share of each cell's light that the image holds
  ratio: {scratch: true}
kernels:
  blur: {type: gaussian, sigma: [3, 2.5, 2.5]}  # or a measured one: {file: psf.npy, flip: true, normalize: true}
  back: {adjoint: blur}
setup:
  - seen: blur(specimen)
  - estimate: seen
    coverage: back(1)
step:
  - ratio: seen / blur(estimate)
  - estimate: estimate * back(ratio) / coverage
monitors:
  every: 10
  values:
    light: sum(estimate * coverage)  # conserved
    error: sqrt(mean((estimate - specimen)^2))
images: {every: 50}
