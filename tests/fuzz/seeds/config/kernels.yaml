grid: {shape: [n - 1, n, 9], size: {x: 2, y: 1}, origin: -1}
params: {n: 6, c: [1, -1]}
time: {end: 4 * dt, dt: dx^2 / 8}
boundary: {default: mirror, x: periodic}
fields:
  u: {init: [x, uniform(1)], history: [0]}
  v: {init: "u[0]", boundary: {y_low: {robin: {h: 2, ambient: t}}, z: {neumann: x}}}
kernels:
  a: &a {type: derivative, axis: x, order: 4, stagger: forward}
  b: {<<: *a, axis: y, dilation: 2}
  g: {type: gaussian, sigma: 0.1, radius: 1, flip: true}
  w: {weights: [[[1, 2], [3, 4]]], normalize: true, center: {x: 1}}
  f: {shape: [1, 1, 3, 2, 2], fill: 1, scale: 1/6}
  s: {separable: {x: [1, 2, 1]}}
  p: {radius: 1, profile: exp(-r^2)}
  q: {adjoint: w}
step:
  u: f(u[t-1]) + u[x-c] * ic
  v: a(v) + b(v) + g(v) + s(v) + p(v) + q(v)
