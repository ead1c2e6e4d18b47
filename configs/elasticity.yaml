# The stress round an inclusion: a ball of alumina is too large for its hole in aluminium, as after cooling.
# The box repeats, and keeps its size. Each displacement lies on the cell's lower face.
grid: {shape: 64, size: 1e-4}
params:
  radius: 2e-5
  misfit: 1e-3  # the strain that would free the ball of stress
  matrix_modulus: 70e9
  ball_modulus: 380e9
  poisson: 0.3
time: {steps: 1}
boundary: periodic
define:
  swelling: (u[x+1] - u + v[y+1] - v + w[z+1] - w) / dx - 3 * misfit * ball
  pressure: -swelling / soft * (2 + 2 * poisson) / (3 - 6 * poisson)
  # Hooke's law, for the displacement q along the axis a, and r along b. Shear lies on the cell's edges.
  normal_stress(q, a): 2 / soft * ((q[a+1] - q) / dx - misfit * ball + poisson / (1 - 2 * poisson) * swelling)
  shear_stress(q, a, r, b): 4 / (soft + soft[a-1] + soft[b-1] + soft[a-1][b-1]) * (q - q[b-1] + r - r[a-1]) / dx
  pull(q, a): normal_stress(q, a) - normal_stress(q, a)[a-1]
  drag(q, a, r, b): shear_stress(q, a, r, b)[b+1] - shear_stress(q, a, r, b)
fields:
  ball: (x - 5e-5)^2 + (y - 5e-5)^2 + (z - 5e-5)^2 < radius^2
  soft: (2 + 2 * poisson) / where(ball, ball_modulus, matrix_modulus)  # 1 over the shear modulus
  u:
  v:
  w:
  stress_xx:
step:
  - solve:
      - pull(u, x) + drag(u, x, v, y) + drag(u, x, w, z) == 0
      - pull(v, y) + drag(v, y, w, z) + drag(v, y, u, x) == 0
      - pull(w, z) + drag(w, z, u, x) + drag(w, z, v, y) == 0
    for: [u, v, w]
  - stress_xx: normal_stress(u, x)
monitors:
  values:
    ball_pressure: sum(ball * pressure) / sum(ball)
    iterations: iterations(u)
images: {every: 1, fields: [u, stress_xx]}
