# A steel pipe's wall: k(T) from a table, a measured bore temperature, and radiation outside.
# x is the radius, and the units are SI. A table may also be a file: {file: steel.csv, columns: [T, k]}.
grid: {shape: {x: 50}, size: {x: 0.02}, origin: {x: 0.05}}
params: {rho_c: 4.0e6, emissivity: 0.8, sigma: 5.670374e-8, ambient: 300}
tables:
  k: {points: [[300, 14.9], [400, 16.6], [600, 19.8], [800, 22.6], [1000, 25.4]]}
  bore: {points: [[0, 300], [60, 900], [180, 950], [240, 700]], outside: hold}
time: {dt: 0.25, end: 300}
fields:
  T:
    init: 300
    boundary: {x_low: {dirichlet: bore(t)}, x_high: {neumann: emissivity * sigma * (ambient^4 - T^4) / k(T)}}
step:
  integrate: {T: div(x * k(T) * grad(T)) / (x * rho_c)}
  method: rkl2
  euler_dt: rho_c * dx^2 / (2.2 * k(1000))
monitors: {every: 20, values: {inside: bore(t), outside: "max((ix == nx - 1) * (T + T[x+1]) / 2)"}}
