# A window of past frames: filter a noisy, moving scene in time and in space.
# `scene[t-1]` is the frame one step ago. fp64sim keeps as many as the expressions ask for, up to 16.
grid: {shape: [32, 96, 96]}
params: {noise: 0.3, orbit: 28, period: 400}
time: {steps: 100}
boundary: nearest
define:
  angle: 2 * pi * t / period
  ball: exp(-((x - nx/2 - orbit*cos(angle))^2 + (y - ny/2 - orbit*sin(angle))^2 + (z - nz/2)^2) / 100)
fields:
  scene: ball  # the frames before the first come from this too, at t = -1, -2, ...
  steady:
  clean:
kernels:
  smooth: {type: box, radius: 1}
step:
  - steady: (scene + scene[t-1] + scene[t-2] + scene[t-3]) / 4  # the last four frames
    scene: ball + noise * normal(1)                             # the next one
  - clean: smooth(steady)
monitors:
  every: 20
  values:
    error_of_scene: sqrt(mean((scene - ball)^2))
    error_of_steady: sqrt(mean((steady - ball)^2))  # half of that
    error_of_clean: sqrt(mean((clean - ball)^2))
images: {every: 50, fields: [scene, clean], range: [-0.25, 1]}
