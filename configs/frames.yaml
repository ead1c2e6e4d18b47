# A film from a file: filter a noisy, moving scene in time and in space.
# frames.npy has 36 frames of 40 by 40 grey levels. Yours may be of any length, flat or in 3D, and in
# HDF5, NetCDF or TIFF too: only a few frames are in memory at a time.
time: {steps: 35}
boundary: nearest
fields:
  film: {file: frames.npy, frames: {every: 1}}  # a new frame for each step; film[t-1] is the one before
  steady:
  clean:
kernels:
  smooth: {type: box, radius: [0, 1, 1]}
step:
  - steady: (film + film[t-1] + film[t-2] + film[t-3]) / 4
  - clean: smooth(steady)
define:  # the scene without its noise, to measure the errors by
  angle(time): 2 * pi * time / 200
  ball(time): 80 + 100 * exp(-((x - 20 - 10*cos(angle(time)))^2 + (y - 20 - 10*sin(angle(time)))^2) / 50)
monitors:
  every: 5
  values:
    error_of_film: sqrt(mean((film - ball(t))^2))
    error_of_steady: sqrt(mean((steady - ball(t - 2.5))^2))  # half of that
    error_of_clean: sqrt(mean((clean - ball(t - 2.5))^2))    # and a third of that
images: {every: 35, fields: [film, clean], range: [55, 180]}
