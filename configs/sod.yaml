# Sod's shock tube: limited slopes, Rusanov's flux, and a step that follows the fastest wave.
grid: {shape: {x: 400}, size: {x: 1}}
params: {g: 1.4}
time: {end: 0.2, dt: 0.4 * dx / max(speed(U))}
boundary: nearest
define:
  minmod(a, b): where(a*b > 0, sign(a) * min(abs(a), abs(b)), 0)
  pressure(q): (g - 1) * (q[2] - q[1]^2 / (2*q[0]))
  speed(q): abs(q[1] / q[0]) + sqrt(g * pressure(q) / q[0])
  flux(q): ["q[1]", "q[1]^2 / q[0] + pressure(q)", "(q[2] + pressure(q)) * q[1] / q[0]"]
  slope: minmod(U - U[x-1], U[x+1] - U)
  left: U + slope/2  # the two states at the face above the cell
  right: (U - slope/2)[x+1]
  F: (flux(left) + flux(right))/2 - max(speed(left), speed(right)) * (right - left)/2
fields:  # density, momentum and energy
  U: ["where(x < 0.5, 1, 0.125)", 0, "where(x < 0.5, 1, 0.1) / (g - 1)"]
step:
  integrate: {U: "(F[x-1] - F) / dx"}
  method: ssprk3
images: {every_time: 0.05}
