time: {steps: 3}
fields: {m: 1, u: 0}
grid: {shape: 1}
kernels: {k: {file: unsigned.nc}}
step: {u: "u + k(m)"}
checkpoint: {every: 3}
