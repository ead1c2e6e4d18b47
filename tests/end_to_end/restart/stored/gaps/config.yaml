time: {steps: 3}
fields: {m: {file: gaps.nc}, u: 0}
step: {u: "u + where(m == m, m, 0)"}
checkpoint: {every: 3}
