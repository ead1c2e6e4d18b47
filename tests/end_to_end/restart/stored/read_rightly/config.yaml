time: {steps: 3}
fields: {a: {file: bytes.h5}, b: {file: packed.nc}, c: {file: no_gaps.nc}, u: 0}
step: {u: "u + a + where(b == b, b, 0) + c"}
checkpoint: {every: 3}
