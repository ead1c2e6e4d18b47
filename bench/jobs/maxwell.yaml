# Yee's scheme: 6 channels, 1.6 GB.
grid: {shape: 320}
time: {steps: 32, dt: 0.4}
boundary: periodic
fields:
  E: {init: uniform(1), channels: 3}
  H: {init: uniform(2), channels: 3}
kernels:
  fx: &forward {type: derivative, axis: x, stagger: forward}
  fy: {<<: *forward, axis: y}
  fz: {<<: *forward, axis: z}
  bx: &backward {type: derivative, axis: x, stagger: backward}
  by: {<<: *backward, axis: y}
  bz: {<<: *backward, axis: z}
step:
  - H:
      - H[0] - dt * (fy(E[2]) - fz(E[1]))
      - H[1] - dt * (fz(E[0]) - fx(E[2]))
      - H[2] - dt * (fx(E[1]) - fy(E[0]))
  - E:
      - E[0] + dt * (by(H[2]) - bz(H[1]))
      - E[1] + dt * (bz(H[0]) - bx(H[2]))
      - E[2] + dt * (bx(H[1]) - by(H[0]))
