time: {steps: 3}
fields: {m: {file: virtual.h5}, u: 0}
step: {u: "u + m"}
checkpoint: {every: 3}
