# Every key, in a tour: heat flows through a plate with a heater in it.
# Keys that need an input file, or that replace another, stand in comments.
grid:
  shape: [16, 24, 32]  # z, y, x; or one number; or {x: 32, y: 24}
  size: {x: 2, y: 1.5, z: 1}  # or spacing: 1/16
  origin: {x: -1}
params:
  alpha: 0.5
  wind: [0.4, 0.1, 0]  # a list has one value for each channel
scalars: {peak: 0}  # single numbers that stages set
time:
  dt: dx^2 / (10 * alpha)  # without past levels, it may read t, scalars and reductions
  check_stability: true    # false is for growth that is meant
  steps: 200  # or end: 0.15
boundary: {x: nearest, y: periodic, z: reflect}  # or one rule for all; there are zero and mirror too
tables:  # functions of one argument
  duty: {points: [[0, 1], [0.05, 0.5], [0.1, 1]], outside: periodic}  # or hold, or error, the default
  # k: {file: steel.csv, columns: [T, conductivity]}
define:
  bump: exp(-20 * (x^2 + (y - 0.75)^2 + (z - 0.5)^2))
  steepness: sqrt(dot(gradient, gradient))  # computed only for the snapshots
  rise(q): q[x+1] - q  # any expression takes indices and kernels

fields:
  T:
    init: bump
    history: [0.9 * bump]  # the level T[t-1] at the start
    boundary:  # these replace the top-level rules, face by face
      x_low: {dirichlet: 1}
      x_high: {robin: {h: 5, ambient: 0}}
      y_low: periodic
      y_high: periodic
      z_low: {neumann: 0}
      z_high: {constant: 0}
  gradient: {channels: 3}
  warming: {boundary: {default: zero}}
  speed:
  blurred:
  filtered:
  dye: bump
  fading:
  potential:
  change: {scratch: true}  # a temporary
  # scan: {file: scan.h5, dataset: ct, layout: channels_last, axes: zyx}
  # sea: {file: sea.nc, axes: xyz, reverse: y}  # stored as (lon, lat, depth), from north to south
  # wind: {file: wind.nc, frame: 3}  # the fourth of its times
  # film: {file: film.tif, frames: {every: 2, outside: hold}}  # its times in turn, as the run goes
  # tide: {file: tide.nc, frames: {every_time: 0.5, outside: periodic, ignore_times: true}}
  # mask: {file: mask.raw, dtype: uint8}

kernels:
  lap: {type: laplacian, order: 2}
  ddx: &slope {type: derivative, axis: x, degree: 1, order: 2}  # with stagger: forward, half a cell on
  ddy: {<<: *slope, axis: y}
  ddz: {<<: *slope, axis: z}
  gauss: {type: gaussian, sigma: dx, radius: 2, method: direct}  # or fft, or auto
  # edges: {type: gaussian, sigma: 2 * dx, order: {x: 1}}
  average: {type: box, radius: 1}
  flat: {shape: [3, 3, 3], fill: 1, scale: 1/27, dilation: 2}
  binomial: {separable: {x: [1, 2, 1], y: [1, 2, 1]}, normalize: true}
  ball: {radius: 2, profile: r < 2.1 * dx, normalize: true}
  trail: {weights: [[[0.5, 0.3, 0.2]]], flip: true, center: {x: 2}}
  lead: {adjoint: trail}
  # learned: {file: weights.npy, layout: pytorch}
  # psf: {file: psf.npy, axes: xyz, reverse: [y, z]}

setup:  # once, before step 0
  speed: sqrt(channel_sum(wind^2))
step:  # stages, in order
  - gradient: [ddx(T), ddy(T), ddz(T)]
  - change: alpha * lap(T) - channel_sum(wind * gradient)
  - T: T + dt * change
    warming: (T - T[t-1]) / dt
  - blurred: (gauss(T) + flat(T) + ball(T)) / 3
    filtered: (binomial(T) + trail(T) + lead(T)) / 3
  - peak: max(peak, max(abs(rise(T^2))))
  - integrate: {dye: lap(dye) - fading}  # time derivatives
    method: rkl2  # or euler, heun, ssprk3, rk4; or dopri5 or stiff, with a tolerance
    euler_dt: dx^2 / 12  # for rkl2 alone
    before: {fading: T * dye}
    after: {dye: "max(dye, 0)"}
  - solve: potential - lap(potential) == dye  # need not be linear
    for: potential
    tolerance: 1e-13
    limit: 50
    balance: false         # true takes off the right side what keeps it from having a solution
  - repeat: 50
    until: max(abs(blurred - average(blurred))) < 0.01
    otherwise: continue    # or error, the default
    do: {blurred: average(blurred)}
sources:
  - {field: T, at: {x: 0.5, y: 0.4, z: 0.5}, rate: 0.2 * duty(t)}  # or at: {file: points.npy}
  - {field: T, at: {x: 0, y: 1.2, z: 0.5}, add: 0.05 * sin(100 * t)}  # or add: {file: series.npy}

monitors:
  every: 50  # or every_time: 0.04, here and in the sections below
  values:
    average_T: mean(T)
    spread: sqrt(mean((T - average_T)^2))
    steepest: peak
    unrest: max(abs(warming))
  # stop_when: unrest < 1e-3
probes:
  centre: {field: T, every: 10, at: {x: 0, y: 0.75, z: 0.5}, interpolation: sinc, last: true}
  line: {field: "gradient[0]", every: 100, from: {x: -1, y: 0.4, z: 0.5}, to: {x: 1, y: 0.4, z: 0.5}, count: 9}
  # sensors: {field: T, at: {file: points.npy}, observed: {file: readings.npy}}
profiles:
  T_by_z: {value: mean(T) - average_T, along: z, every: 50}
snapshots: {every: 100, fields: [T, gradient, steepness], stride: 2, precision: float32, compress: true}
images: {every: 100, fields: [T, gradient], slice: {z: 0.5}, channel: 1, range: [-1, 1]}
checkpoint: {every: 100, interval: 10m, keep: 2}
# gradient: {of: misfit(sensors) + spread, for: [T, wind, trail], memory: 2GB}

run:  # the command line overrides these
  out: runs/everything
  backend: auto
  walltime: 1h
  quiet: false
  # devices: [0, 1]
  # threads: 4
  # ranks: 2
  # decomposition: [2, 1, 1]
