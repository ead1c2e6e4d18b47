# A broken wave in a sheet of heart muscle curls into a spiral, as in tachycardia.
# This is the model of Aliev and Panfilov (1996), with a fast gate for the inward current, as ionic models have.
# Lengths are in mm, and a unit of time is 12.9 ms.
grid: {shape: {x: 160, y: 160}, size: {x: 100, y: 100}}
params:
  D: 1
  k: 8
  a: 0.15  # the threshold. Without recovery, a front moves at sqrt(D * k / 2) * (1 - 2 * a)
  lag: 1e-4  # of the gate. An explicit method could not take a step much longer than this
time: {end: 100, dt: 1}  # dt is only the time between records
boundary: reflect
define:
  pace: 0.002 + 0.2 * recovery / (u + 0.3)
fields:
  u: y < 64 and x < 60  # the voltage, from 0 at rest to 1
  gate: u
  recovery: where(x > 60 and y < 64, 2, 0)  # tissue that cannot fire yet breaks the wave
step:
  integrate:
    u: div(D * grad(u)) + k * gate * (1 - u) * (u - a) - u * recovery
    gate: (u - gate) / lag
    recovery: pace * (k * u * (1 + a - u) - recovery)
  method: stiff
  tolerance: 1e-3
monitors:
  every: 1
  values: {excited: mean(u), substeps: substeps(u)}
probes:
  electrode: {field: u, at: {x: 30, y: 72}}
images: {every: 10, fields: [u], range: [0, 1]}
