grid: {shape: {x: 16}}
time: {end: 45 / 16, dt: n / 16}
boundary: periodic
scalars: {n: 1}
fields: {u: cos(2 * pi * ix / 16), old: {scratch: true}}
kernels: {lap: {type: laplacian}}
step:
  - integrate: {u: lap(u)}
  - old: u
  - solve: u - dt * lap(u) == old
    for: u
    tolerance: 1e-14
  - n: n + 1
monitors: {every: 1, values: {peak: max(u)}}
