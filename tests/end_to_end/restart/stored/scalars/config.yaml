grid: {shape: {x: 4}}
time: {end: 10.5, dt: n / 4}
scalars: {n: 1, total: 0}
fields: {u: ix}
step:
  - u: u + dt * n
  - {n: n + 1, total: total + sum(u)}
monitors: {every: 1, values: {so_far: total}}
