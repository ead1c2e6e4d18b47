# heat7 as a real job has it: walls of five kinds, a source, and a line of probes at every step, 2.2 GB.
grid: {shape: 512}
time: {steps: 192}
fields:
  u:
    init: 1 + uniform(1)
    boundary:
      x: reflect
      y_low: {dirichlet: 1 + t/100}
      y_high: mirror
      z_low: {neumann: x/1000}
      z_high: {robin: {h: 0.3, ambient: 1}}
kernels: {lap: {type: laplacian}}
step: {u: u + 0.1*lap(u)}
sources: [{field: u, at: {x: nx/3, y: ny/3, z: nz/3}, add: sin(t)}]
probes: {line: {field: u, from: {x: 0, y: ny/2, z: nz/2}, to: {x: nx, y: ny/2, z: nz/2}, count: 100}}
