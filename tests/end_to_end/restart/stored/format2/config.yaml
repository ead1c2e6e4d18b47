grid: {shape: {x: 4}}
time: {end: 1, dt: n / 4}
scalars: {n: 1}
fields: {u: ix}
step:
  - integrate: {u: n}
  - n: n + 1
