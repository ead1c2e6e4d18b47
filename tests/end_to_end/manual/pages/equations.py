CONTEXT = {
    "c^2 * lap(u)": "params: {c: 1}",
    "div(q * grad(p))": "fields: {q: 0, p: 0}",
    "T^2.5 * grad(T)": "fields: {T: 1, old: 0}",
}
