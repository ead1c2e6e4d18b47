time: {steps: 3}
fields: {m: {file: one_time.nc}, u: 0}
step: {u: "u + channel_sum(m)"}
checkpoint: {every: 3}
