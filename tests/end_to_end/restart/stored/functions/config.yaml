grid: {shape: {x: 8}}
params: {k: exp(-13.5) * 1e6}
time: {steps: 3, dt: exp(-5.75)}
boundary: periodic
fields: {u: 1, old: {scratch: true}, n: {init: 0, history: [-1]}}
kernels: {blur: {type: gaussian, sigma: k / 2}}
step:
  - {old: blur(u), n: "n[t-1] + 2"}
  - solve: u + k * dt * u == old
    for: u
    tolerance: exp(-20.5)
checkpoint: {every: 3}
