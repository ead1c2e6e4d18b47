"""`adjoint` is the exact transpose: <K u, v> = <u, adjoint(K) v>, and it agrees with transposed matrices."""

import numpy as np
import pytest
import scipy.ndimage
import yaml

from product import ROOT, assert_close, final, full, records, same_bits

SCIPY_MODES = {
    "zero": "constant",
    "periodic": "wrap",
    "reflect": "reflect",
    "mirror": "mirror",
    "nearest": "nearest",
}
WITH_VALUES = [
    {"constant": "1 + x - y*z/9"},
    {"dirichlet": "3 + x*y/9"},
    {"neumann": "0.3 - y/7"},
    {"robin": {"h": 0.7, "ambient": "2 - z/5"}},
    {"robin": {"h": "0.1 + abs(x + 2*y - z)/9 + ic/3 + t", "ambient": 1}},
]
RULES = [*SCIPY_MODES, *WITH_VALUES]
LOPSIDED = [[[1, 2, -3, 4, 0.5], [-7, 3, 1, 9, 2], [6, -1, 5, 0.25, 8]]]


def run(product, config, *options, backend="reference", **how):
    path = product.config(yaml.safe_dump(config, sort_keys=False))
    return product.run(path, "--backend", backend, *options, **how)


def random_kernel(rng, kind, shape, longest):
    size = [int(rng.integers(1, most + 1)) for most in longest]
    kernel = {}
    if kind == "separable":
        kernel["separable"] = {axis: rng.normal(size=n).tolist() for axis, n in zip("zyx", size)}
    else:
        weights = rng.normal(size=(*size, 2, 3) if kind == "mixing" else size)
        for axis in range(3 if kind == "even or odd" else 0):
            weights = weights + rng.choice([1, -1] if size[axis] > 1 else [1]) * np.flip(weights, axis)
        kernel["weights"] = weights.tolist()
    if kind != "even or odd":
        kernel["dilation"] = [int(rng.integers(1, 3)) if 2 * n < most else 1 for n, most in zip(size, shape)]
        kernel["center"] = [int(rng.integers(-1, n + 1)) for n in size]
    return kernel


def dot_product_case(rng, shape, boundary, method, longest):
    """Four kinds of kernel. The field `none` is 0, so that K(u) - K(none) lacks the walls' values."""
    fields = {
        "u": {"init": "normal(1)", "channels": 2, "boundary": boundary},
        "none": {"channels": 2, "boundary": boundary},
        "bare": {"init": "u"},
        "v2": {"init": "normal(2)", "channels": 2, "boundary": boundary},
        "v3": {"init": "normal(3)", "channels": 3},
    }
    kernels, step = {}, []
    for i, kind in enumerate(["dense", "separable", "mixing", "even or odd"]):
        outputs = 3 if kind == "mixing" else 2
        kernels[f"K{i}"] = {**random_kernel(rng, kind, shape, longest), "method": method}
        kernels |= {f"T{i}": {"adjoint": f"K{i}"}, f"TT{i}": {"adjoint": f"T{i}"}}
        fields |= {f"{name}{i}": {"channels": outputs} for name in ("forward", "twice")}
        fields[f"back{i}"] = {"channels": 2}
        step.append(
            {
                f"forward{i}": f"K{i}(u) - K{i}(none)",
                f"back{i}": f"T{i}(v{outputs})",
                f"twice{i}": f"TT{i}(bare)",
            }
        )
    grid = {"shape": shape, "spacing": [0.5, 2, 1]}
    return {"grid": grid, "time": {"steps": 2, "dt": 0.1}, "fields": fields, "kernels": kernels, "step": step}


def assert_transposes(out):
    for i in range(4):
        forward, back, u = final(out, f"forward{i}"), final(out, f"back{i}"), final(out)
        v = final(out, f"v{forward.shape[-1]}")
        assert abs(np.sum(forward * v) - np.sum(u * back)) <= 1e-13 * (1 + np.sum(np.abs(u * back))), i
        assert np.abs(final(out, f"twice{i}") - forward).max() <= 1e-12 * (9 + np.abs(forward).max()), i


def mixed_walls(rng):
    rules = [rule for rule in RULES if rule != "periodic"]
    boundary = {}
    for axis in "zyx":
        faces = (
            ["periodic"] * 2 if rng.random() < 0.2 else [rules[i] for i in rng.integers(len(rules), size=2)]
        )
        boundary |= {f"{axis}_low": faces[0], f"{axis}_high": faces[1]}
    return boundary


def mixed_case(seed, method):
    rng = np.random.default_rng(seed)
    return dot_product_case(rng, rng.integers(7, 11, 3).tolist(), mixed_walls(rng), method, (3, 4, 5))


@pytest.mark.parametrize("method", ["direct", "fft"])
@pytest.mark.parametrize("rule", range(len(RULES)))
def test_dot_product_under_each_rule(product, rule, method):
    config = dot_product_case(np.random.default_rng(rule), [6, 7, 9], RULES[rule], method, (3, 4, 5))
    assert_transposes(run(product, config))


@pytest.mark.parametrize("method", ["direct", "fft"])
@pytest.mark.parametrize("seed", [*range(8), *(full(seed) for seed in range(8, 100))])
def test_dot_product_with_a_rule_for_each_face(product, seed, method):
    assert_transposes(run(product, mixed_case(seed, method)))


@pytest.mark.parametrize("method", ["direct", "fft"])
@pytest.mark.parametrize("rule", RULES[2:], ids=str)
def test_dot_product_with_kernels_that_read_one_side(product, rule, method):
    """From inside, their adjoints read only towards the other wall, where the argument is 0 already."""
    config = dot_product_case(
        np.random.default_rng(1), [1, 1, 9], {"default": "zero", "x_low": rule}, method, (1, 1, 1)
    )
    for i, weights in (0, [1, -2, 3]), (1, [2, 5]), (3, [4]):
        config["kernels"][f"K{i}"] = {"weights": [[weights]], "center": [0, 0, 2], "method": method}
    assert_transposes(run(product, config))


@pytest.mark.parametrize("method", ["direct", "fft"])
@pytest.mark.parametrize("rule", [*SCIPY_MODES, {"default": "nearest", "x_low": "zero"}], ids=str)
def test_dot_product_with_kernels_wider_than_the_grid(product, rule, method):
    config = dot_product_case(np.random.default_rng(3), [1, 2, 3], rule, method, (3, 9, 15))
    assert_transposes(run(product, config))


@pytest.mark.parametrize(
    ("seed", "method", "backend", "ranks"),
    [(1, "direct", "reference", 4), (2, "fft", "reference", 3)]
    + [full(s, m, b, 1 + s) for s in range(3) for m in ("direct", "fft") for b in ("cpu", "cuda")],
)
def test_same_bits_on_any_backend_and_ranks(product, seed, method, backend, ranks):
    config = mixed_case(seed, method)
    got, want = run(product, config, backend=backend, ranks=ranks), run(product, config)
    assert all(same_bits(final(got, f"back{i}"), final(want, f"back{i}")) for i in range(4))


def matrix(weights, shape, rule):
    units = np.eye(np.prod(shape)).reshape(-1, *shape)
    return np.array(
        [scipy.ndimage.correlate(unit, weights, mode=SCIPY_MODES[rule]).ravel() for unit in units]
    ).T


def on_a_plane(rule, weights=LOPSIDED, **more):
    return {
        "grid": {"shape": [1, 6, 7]},
        "time": {"steps": 1},
        "boundary": rule,
        "kernels": {"K": {"weights": weights}, "T": {"adjoint": "K"}},
        **more,
        "fields": {"v": "1 + uniform(1)", **more.get("fields", {})},
    }


@pytest.mark.parametrize("rule", SCIPY_MODES)
def test_any_argument_is_read_inside_the_grid_only(product, rule):
    forms = ["T(1)", "T(v^2 + x)", "T(v / K(v + 9))", "T(K(v))", "T(T(v))", "T(v[x+1])", "T(uniform(2))"]
    step = {f"f{i}": form for i, form in enumerate(forms)} | {"drawn": "uniform(2)"}
    out = run(product, on_a_plane(rule, fields=dict.fromkeys(step), step=step))
    k, v = matrix(LOPSIDED, (1, 6, 7), rule), final(out, "v").ravel()
    blurred = k @ v + 9 * np.sum(LOPSIDED)
    next_cell = matrix([[[0, 0, 1]]], (1, 6, 7), rule) @ v
    x = np.tile(np.arange(7) + 0.5, 6)
    arguments = [v**0, v**2 + x, v / blurred, k @ v, k.T @ v, next_cell, final(out, "drawn").ravel()]
    for i, argument in enumerate(arguments):
        assert_close(forms[i], final(out, f"f{i}").ravel(), k.T @ argument)


@pytest.mark.parametrize("rule", ["periodic", "reflect", "mirror", "nearest"])
def test_the_result_has_the_walls_of_the_kernel(product, rule):
    out = run(product, on_a_plane(rule, fields={"u": 0}, step={"u": "K(T(v))"}))
    k = matrix(LOPSIDED, (1, 6, 7), rule)
    assert_close("u", final(out).ravel(), k @ k.T @ final(out, "v").ravel())


@pytest.mark.parametrize(("backend", "ranks"), [("reference", 2), ("cpu", 1), full("cuda", 2)])
def test_it_may_stand_wherever_an_expression_may(product, backend, ranks):
    weights = [[[0.1, 0.5, 0.2, 0.15, 0.05]]]
    config = on_a_plane(
        "mirror",
        weights,
        time={"steps": 2, "dt": "0.1 / max(T(u))"},
        scalars={"passes": 0},
        fields={"u": "v", "w": "v"},
        step=[
            {"integrate": {"u": "-T(u)"}, "method": "heun"},
            {"repeat": 9, "until": "max(T(w)) < 0.3", "do": {"w": "T(w) / 2", "passes": "passes + 1"}},
        ],
        monitors={"values": {"m": "mean(u)", "a": "sum(v * T(u - m))", "b": "max(T(w))", "n": "passes"}},
    )
    out = run(product, config, backend=backend, ranks=ranks)
    t, v = matrix(weights, (1, 6, 7), "mirror").T, final(out, "v").ravel()
    u, w, passes = v, v, 0
    for _ in range(2):
        dt = 0.1 / np.max(t @ u)
        u = u - dt * t @ u + dt**2 / 2 * t @ t @ u
        w, passes = t @ w / 2, passes + 1
        while np.max(t @ w) >= 0.3:
            w, passes = t @ w / 2, passes + 1
    assert_close("u", final(out).ravel(), u)
    wanted = [u.mean(), v @ t @ (u - u.mean()), np.max(t @ w), passes]
    np.testing.assert_allclose(records(out)["monitors.csv"][-1, 2:], wanted, rtol=1e-11)


@pytest.mark.parametrize("rule", SCIPY_MODES)
def test_normal_equations(product, rule):
    weights = [[[0, 0.1, 0.05, 0, 0], [0.02, 0.2, 1, 0.1, 0.07], [0, 0, 0.3, 0.1, 0]]]
    step = {"solve": "T(K(u)) + u / 10 == T(v)", "for": "u", "tolerance": 1e-12}
    out = run(product, on_a_plane(rule, weights, fields={"u": 0}, step=step))
    k = matrix(weights, (1, 6, 7), rule)
    wanted = np.linalg.solve(k.T @ k + np.eye(42) / 10, k.T @ final(out, "v").ravel())
    assert_close("u", final(out).ravel(), wanted, 1e-9)


@pytest.mark.parametrize(
    ("step", "saying"),
    [
        ({"u": "K(u) + K(v) + T(v)"}, "those differ: at x_low, 'u' is mirror and 'v' is reflect"),
        ({"u": "T(u * v)"}, "those differ"),
        ({"solve": "K(T(u)) + u == v", "for": "u"}, "no values beyond the walls"),
    ],
)
def test_refusals(product, step, saying):
    config = on_a_plane("reflect", fields={"u": {"boundary": {"x_low": "mirror"}}}, step=step)
    run(product, config, expect=2, saying=saying)


@pytest.mark.parametrize(
    ("rule", "weights", "form", "is_revised"),
    [
        ("zero", LOPSIDED, "T(v)", False),
        ("zero", LOPSIDED, "T(v * v - 2 * v)", False),
        ("periodic", LOPSIDED, "T(sin(2*pi*x/7) / K(v + 9))", False),
        ("reflect", [[[1, 2, 1]]], "T(1 / K(v))", False),
        ("zero", LOPSIDED, "T(1 + v)", True),
        ("periodic", LOPSIDED, "T(x * v)", True),
        ("mirror", [[[1, 2, 1]]], "T(v)", True),
    ],
)
def test_the_flipped_weights_serve_where_they_are_exact(product, rule, weights, form, is_revised):
    """Such a config keeps its plan, and its identity, by which an earlier release's run continues."""
    config = on_a_plane(rule, weights, fields={"u": 0}, step={"u": form})
    dump = product.call("check", product.config(yaml.safe_dump(config)), "--dump", "--backend", "reference")
    assert ("== after adjoints ==" in dump.stdout, "{T's " in dump.stdout) == (True, is_revised)
    assert ("revision.adjoint" in (run(product, config) / "fp64sim.json").read_text()) == is_revised


@pytest.mark.parametrize("rule", SCIPY_MODES)
def test_the_shipped_deconvolution_under_each_rule(product, rule):
    """The specimen explains the data exactly, so an iteration that starts from it must stay there."""
    config = yaml.safe_load((ROOT / "configs/deconvolution.yaml").read_text())
    config["kernels"]["blur"] = {"weights": np.abs(LOPSIDED).tolist(), "normalize": True}
    config["setup"][1]["estimate"] = "specimen"
    config |= {"grid": {"shape": [2, 8, 9]}, "time": {"steps": 3}, "boundary": rule, "images": None}
    out = run(product, config)
    assert_close("estimate", final(out, "estimate"), final(out, "specimen"))
