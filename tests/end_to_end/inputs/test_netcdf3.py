"""NetCDF-3, against the netCDF4 library and against the same file in NetCDF-4."""

import json

import netCDF4
import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_array_equal

from input_files import add_variable, by_netcdf4, read, refusal

FORMS = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]
FILM = np.random.default_rng(2).integers(-100, 100, (4, 3, 5, 7))


def write_film(path, form, types):
    """Each record of bytes or shorts has a size that needs padding."""
    with netCDF4.Dataset(path, "w", format=form) as file:
        file.title = "odd"
        file.createDimension("time", None)
        for dtype in types:
            add_variable(file, dtype, FILM.astype(dtype), ["time", "depth", "lat", "lon"], scale_factor=0.5)
        add_variable(file, "fixed", FILM[0].T.astype("f4"), ["lon", "lat", "depth"])


@pytest.mark.parametrize(("form", "ranks"), zip(FORMS, [1, 3, 1]))
def test_records(product, tmp_path, form, ranks):
    write_film(tmp_path / "alone.nc", form, ["i1"])
    write_film(tmp_path / "shared.nc", form, ["i1", "i2", "f8"])
    streamed = bytearray((tmp_path / "shared.nc").read_bytes())
    count = 8 if form == "NETCDF3_64BIT_DATA" else 4
    streamed[4 : 4 + count] = b"\xff" * count
    (tmp_path / "streamed.nc").write_bytes(streamed)
    names = [("alone", "i1"), ("shared", "i1"), ("shared", "/i2"), ("shared", "f8"), ("streamed", "f8")]
    inits = [{"file": f"{file}.nc", "dataset": name, "frame": 3} for file, name in names]
    (*last, fixed), said = read(product, *inits, {"file": "shared.nc", "dataset": "fixed"}, ranks=ranks)
    assert said == ""
    assert_array_equal(last, [FILM[3] / 2] * len(names))
    assert_array_equal(fixed, FILM[0])


def test_a_file_from_scipy(product, tmp_path):
    with scipy.io.netcdf_file(tmp_path / "in.nc", "w") as file:
        for name, length in zip(["time", *"zyx"], [None, *FILM.shape[1:]]):
            file.createDimension(name, length)
        variable = file.createVariable("u", "h", ("time", *"zyx"))
        variable[:] = FILM
        variable.missing_value = np.int16(FILM[1, 0, 0, 0])
    wanted = by_netcdf4(tmp_path / "in.nc")["u"]
    assert_array_equal(read(product, {"file": "in.nc", "frame": 1})[0][0], wanted[1])
    report = json.loads(product.call("inspect", "in.nc:u", "--json").stdout)
    assert (report["axes"], report["non_finite"]) == (["time", *"zyx"], np.isnan(wanted).sum())


def described(file, dims, **coordinates):
    auxiliary = " ".join(name for name in coordinates if name not in dims)
    add_variable(file, "m", FILM[0].astype("i2"), dims, coordinates=auxiliary)
    for name, (dim, values, attributes) in coordinates.items():
        add_variable(file, name, np.array(values, "f4"), [dim], **attributes)


DOUBTFUL = {  # name: (writer, keys beside `file`, words of the message)
    "falling": (
        lambda file: described(file, "zjx", j=("j", [4, 3, 2, 1, 0], {"units": "degrees_north"})),
        {},
        "reverse: y",
    ),
    "uneven": (
        lambda file: described(file, "kyx", depth=("k", [1, 2, 4], {})),
        {"dataset": "m"},
        "reverse: []",
    ),
    "times": (
        lambda file: described(file, "ayx", a=("a", [0, 1, 2], {"units": "days since 2000"})),
        {},
        "frame: N",
    ),
    "several": (lambda file: described(file, "kyx", depth=("k", [1, 2, 3], {})), {}, "holds 2 datasets"),
    "misspelt": (lambda file: described(file, "zyx"), {"dataset": "mm"}, "has no dataset 'mm'"),
}


@pytest.mark.parametrize("name", DOUBTFUL)
def test_a_refusal_is_that_of_netcdf4(product, tmp_path, name):
    write, keys, words = DOUBTFUL[name]
    messages = []
    for form in "NETCDF3_CLASSIC", "NETCDF4":
        with netCDF4.Dataset(tmp_path / "in.nc", "w", format=form) as file:
            write(file)
        message = refusal(product, {"file": "in.nc", **keys}).split("error:")[1]
        messages.append(sorted(message.replace(",", " ").split()))  # HDF5 lists its datasets by name
        assert words in message
    assert messages[0] == messages[1]


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data[:-3], "ends before the values of 'f8'"),
        (lambda data: data[:100], "ends within its header"),
        (lambda data: data[:12] + b"\x7f" + data[13:], "damaged"),
    ],
)
def test_damage(product, tmp_path, damage, words):
    path = tmp_path / "in.nc"
    write_film(path, "NETCDF3_CLASSIC", ["i2", "f8"])
    path.write_bytes(damage(path.read_bytes()))
    assert words in refusal(product, {"file": "in.nc", "dataset": "f8", "frame": 0})
