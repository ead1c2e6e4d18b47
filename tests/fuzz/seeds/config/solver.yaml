--- # a comment
grid: {shape: {x: 8, y: 8}, spacing: {x: 0.5, y: 0.5, z: 0.5}}
time: {steps: 3}
boundary: reflect
fields: {p: 1, d: {scratch: true}, e: {channels: 3}}
define: {m: mean(p), left: "p[x-1]"}
setup: {p: p - m}
step:
  - d: >-
      left + channel_sum(e)
      - clamp(p, 0, 1)
  - {repeat: 4, until: max(abs(d)) < 1e-3, do: [{p: p + d}]}
sources: [{field: "e[2]", at: {x: 1, y: 1, z: 0.25}, rate: sin(t)}]
monitors: {every: 2, values: {low: min(p)}, stop_when: low < 0}
probes: {line: {field: e, from: {x: 0, y: 0, z: 0}, to: {x: 4, y: 4, z: 0}, count: 3}}
snapshots: {every: 1, fields: [p], stride: 2, precision: float32, compress: true}
checkpoint: {interval: "00:10:00", keep: 1}
run: {backend: cpu, decomposition: [1, 2, 1], walltime: 2h}
