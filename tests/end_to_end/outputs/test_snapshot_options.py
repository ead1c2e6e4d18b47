"""A snapshot holds the fields, the cells and the precision that were asked for."""

import h5py
import numpy as np
import pytest

from product import final, same_bits, saved

DRIFT = """
grid: {shape: [7, 10, 13], spacing: [0.5, 0.25, 2], origin: [1, -1, 10]}
time: {steps: 5, dt: 0.1}
fields: {u: uniform(1), position: [z, y, x], work: {scratch: true}}
step:
  - work: u + 1/3
  - u: work
snapshots: {every: 2}
"""


def snapshots(product, *settings, backend="cpu", ranks=1):
    options = [f"--set=snapshots.{setting}" for setting in settings]
    out = product.run(product.config(DRIFT), "--backend", backend, *options, ranks=ranks)
    return out, saved(out, "snapshots")


def test_by_default_all_stored_fields_at_each_multiple_and_the_end(product):
    out, files = snapshots(product)
    assert sorted(files) == [0, 2, 4, 5]
    for step, path in files.items():
        with h5py.File(path, "r") as file:
            assert sorted(file["fields"]) == ["position", "u"]
            assert (file.attrs["step"], file.attrs["time"]) == (step, step * 0.1)
            np.testing.assert_allclose(file["fields/u"], final(out) - (5 - step) / 3, rtol=0, atol=1e-14)


def test_chosen_fields_in_single_precision(product):
    out, files = snapshots(product, "fields=[u]", "precision=float32")
    with h5py.File(files[5], "r") as file:
        assert list(file["fields"]) == ["u"]
        assert same_bits(file["fields/u"][...], final(out).astype("f4"))
    assert final(out).dtype == "f8"


@pytest.mark.parametrize(
    ("stride", "backend", "ranks"), [([2, 3, 4], "cpu", 1), ([2, 3, 4], "cuda", 2), ([9, 1, 20], "cpu", 4)]
)
def test_a_stride_keeps_its_cells_in_place(product, stride, backend, ranks):
    out, files = snapshots(product, f"stride={stride}", backend=backend, ranks=ranks)
    with h5py.File(files[5], "r") as file:
        assert same_bits(file["fields/u"][...], final(out)[tuple(slice(None, None, s) for s in stride)])
        indices = np.moveaxis(np.indices(file["fields/u"].shape), 0, -1)
        centres = file.attrs["origin"] + (indices + 0.5) * file.attrs["spacing"]
        np.testing.assert_array_equal(file["fields/position"], centres)


@pytest.mark.parametrize(("compress", "ranks"), [("false", 2), ("true", 1)])
def test_a_field_that_float32_cannot_hold_is_stored_in_float64(product, compress, ranks):
    config = product.config(f"""
    grid: {{shape: {{x: 8}}}}
    time: {{steps: 2}}
    fields: {{u: "where(x > 7, -1e30, 1)", tiny: 1e-60 * x, gap: "where(x > 7, 1/(x - x), 1e-60 + (x < 1))"}}
    step: {{u: 1e5 * u}}
    snapshots: {{every: 1, precision: float32, compress: {compress}}}
    """)
    out = product.run(config, "--backend", "reference", ranks=ranks)
    for step, kind in (1, "f4"), (2, "f8"):
        with h5py.File(saved(out, "snapshots")[step]) as file:
            assert [file["fields"][name].dtype for name in ("u", "tiny", "gap")] == [kind, "f8", "f4"]
            assert file["fields/u"][0, 0, 7] == pytest.approx(-1e30 * 1e5**step)
    product.call("inspect", saved(out, "snapshots")[2])
