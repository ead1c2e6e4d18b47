# Maxwell's equations by Yee's scheme: a pulse of light meets a glass ball.
#   dH/dt = -curl(E),  eps * dE/dt = curl(H)
# The speed of light is 1. Channels 0, 1 and 2 are the x, y and z components.
grid: {shape: [64, 64, 128], spacing: 1/32, origin: [-1, -1, -2]}
params: {index: 1.5, radius: 0.6, start: -1.3, width: 0.25, wavelength: 0.6}
time: {end: 2.5, dt: dx / 2}  # stable up to dx / sqrt(3)
boundary: periodic
define:
  # H lies half a cell ahead of E and half a step behind it.
  e: x - start
  h: x + dx/2 + dt/2 - start
  curl_E_x: fy(E[2]) - fz(E[1])
  curl_E_y: fz(E[0]) - fx(E[2])
  curl_E_z: fx(E[1]) - fy(E[0])
fields:
  eps: where(x^2 + y^2 + z^2 < radius^2, index^2, 1)
  E: [0, 0, exp(-(e/width)^2) * sin(2*pi*e/wavelength)]
  H: [0, -exp(-(h/width)^2) * sin(2*pi*h/wavelength), 0]
kernels:
  fx: &forward {type: derivative, axis: x, stagger: forward}
  fy: {<<: *forward, axis: y}
  fz: {<<: *forward, axis: z}
  bx: &backward {type: derivative, axis: x, stagger: backward}
  by: {<<: *backward, axis: y}
  bz: {<<: *backward, axis: z}
step:
  - H:
      - H[0] - dt * curl_E_x
      - H[1] - dt * curl_E_y
      - H[2] - dt * curl_E_z
  - E:
      - E[0] + dt / eps * (by(H[2]) - bz(H[1]))
      - E[1] + dt / eps * (bz(H[0]) - bx(H[2]))
      - E[2] + dt / eps * (bx(H[1]) - by(H[0]))
monitors:
  every: 20
  values:
    # With H half a step before E times H half a step after it, this is conserved to rounding.
    energy: >-
      (sum(eps * E^2 + H^2) - dt * sum(H[0]*curl_E_x + H[1]*curl_E_y + H[2]*curl_E_z)) * dx * dy * dz / 2
images: {every: 40, fields: [E], channel: 2, range: [-2, 2]}
