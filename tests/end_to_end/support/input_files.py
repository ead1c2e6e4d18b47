"""Writing input files, and seeing what fp64sim makes of them."""

import re
import warnings

import h5py
import netCDF4
import numpy as np
import yaml

from product import final


def add_variable(file, name, stored, dims, fill_value=None, **attributes):
    """`stored` goes into the file as it is, and so do the attributes."""
    for dim, length in zip(dims, stored.shape):
        if dim not in file.dimensions:
            file.createDimension(dim, length)
    endian = "big" if stored.dtype.byteorder == ">" else "native"
    variable = file.createVariable(name, stored.dtype, tuple(dims), fill_value=fill_value, endian=endian)
    variable[...] = stored
    variable.setncatts(attributes)


def write_netcdf(path, stored, dims="zyx", coordinates=None, **attributes):
    """`coordinates` maps a dimension to its values, or to those and their attributes."""
    with netCDF4.Dataset(path, "w") as file:
        add_variable(file, "m", stored, dims, **attributes)
        for dim, given in (coordinates or {}).items():
            values, described = given if isinstance(given, tuple) else (given, {})
            add_variable(file, dim, np.asarray(values), [dim], **described)


def by_netcdf4(path):
    with warnings.catch_warnings(action="ignore"), netCDF4.Dataset(path) as file:
        return {name: each[...].astype(float).filled(np.nan) for name, each in file.variables.items()}


def write_virtual(path, shape, *mappings):
    """Each mapping is a selection and the h5py.VirtualSource that fills it."""
    layout = h5py.VirtualLayout(shape, "f8")
    for selection, source in mappings:
        layout[selection] = source
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("m", layout)


def config_reading(product, inits, **more):
    """Its fields f0, f1, ... start from these, and it takes no step."""
    fields = {f"f{i}": init for i, init in enumerate(inits)}
    config = {"time": {"steps": 0}, "fields": {**fields, "w": 0}, "step": {"w": 1}, **more}
    return product.config(yaml.safe_dump(config, sort_keys=False))


def read(product, *inits, **how):
    """The fields' values, and all that the run said."""
    out = product.folder()
    said = product.attempt(config_reading(product, inits), out, "--backend", "reference", "--quiet", **how)
    return [final(out, f"f{i}") for i in range(len(inits))], said


def refusal(product, init, **how):
    return product.attempt(config_reading(product, [init]), product.folder(), expect=2, **how)


def offers(product, init):
    """The keys that the refusal of this file offers, each as a dict."""
    hints = refusal(product, init).split("error:")[1].splitlines()[1:]
    return [yaml.safe_load(keys) for keys in re.findall(r"^ +'(\w+: [^']+)'", "\n".join(hints), re.MULTILINE)]
