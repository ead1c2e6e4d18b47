grid: {shape: [3, 4, 5]}
time: {steps: 3}
boundary: periodic
fields:
  u: {channels: 2, init: (ix + 2*iy + 3*iz + 5*ic)^2}
step:
  u: u[x+1] - u[t-1] + u[t-2, z-1]
