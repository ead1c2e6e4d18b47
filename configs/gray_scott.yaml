# Gray-Scott reaction and diffusion in 2D: a few drops grow into a maze.
# v feeds on u (u + 2v -> 3v), while u is supplied and both are drained.
grid: {shape: {x: 288, y: 192}}  # add z for a sponge in 3D
params:
  Du: 0.16
  Dv: 0.08
  feed: 0.037  # feed 0.03 with kill 0.062 gives spots
  kill: 0.06
time: {steps: 6000}
boundary: periodic
define:
  drops: (x-80)^2 + (y-70)^2 < 60 or (x-190)^2 + (y-125)^2 < 120 or (x-225)^2 + (y-45)^2 < 40
  reaction: u * v^2
fields:
  u: where(drops, 0.5, 1)
  v: where(drops, 0.2 + 0.1 * uniform(1), 0)
kernels:
  lap: {type: laplacian}
step:  # one stage, so both see the old u and v
  u: u + dt * (Du * lap(u) - reaction + feed * (1 - u))
  v: v + dt * (Dv * lap(v) + reaction - (feed + kill) * v)
monitors:
  every: 500
  values: {covered: mean(v > 0.1)}
images: {every: 1000, fields: [v], range: [0, 0.4]}
