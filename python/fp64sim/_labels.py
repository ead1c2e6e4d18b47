"""What an xarray object, an open netCDF4 variable or an h5py dataset says about its axes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fp64sim import _core

_TIME_UNITS = {"m": "minutes", "W": "weeks", "M": "months", "Y": "years"}  # NumPy's others are the usual ones


def _label(
    name: Any, coordinates: Any = None, attributes: Mapping[str, Any] | None = None
) -> _core.AxisLabel:
    texts = {
        str(key): value.decode(errors="replace") if isinstance(value, bytes) else value
        for key, value in (attributes or {}).items()
        if isinstance(value, (str, bytes))
    }
    values = np.ma.compressed(np.asanyarray([] if coordinates is None else coordinates))
    if values.dtype.kind in "mM":
        unit, count = np.datetime_data(values.dtype)
        texts["axis"], texts["units"] = "T", _TIME_UNITS.get(unit, unit)
        values = values.view(np.int64) * count
    if values.dtype.kind not in "iuf":
        values = np.empty(0)
    digits = min(np.finfo(values.dtype).nmant + 1, 53) if values.dtype.kind == "f" else 0
    return _core.AxisLabel(str(name), texts, values.astype(np.float64).tolist(), digits)


def _of_netcdf4(dimension: Any) -> _core.AxisLabel:
    variable = dimension.group().variables.get(dimension.name)
    if variable is None or variable.dimensions != (dimension.name,):
        return _label(dimension.name)
    return _label(dimension.name, variable[:], variable.__dict__)


def _of_h5py(dimension: Any) -> _core.AxisLabel:
    if len(dimension) == 0:
        return _label(dimension.label)
    scale = dimension[0]
    texts = {key: scale.attrs[key] for key in scale.attrs if key != "REFERENCE_LIST"}
    return _label(dimension.label or scale.name.rpartition("/")[2], scale[...], texts)


def _of_xarray(name: Any, coords: Mapping[Any, Any]) -> _core.AxisLabel:
    """A dimension without coordinates of its own may have them under another name, such as depth(k)."""
    along = [key for key in coords if coords[key].dims == (name,)]
    if name not in along:
        along = [key for key in along if {"axis", "positive", "standard_name"} & set(coords[key].attrs)]
        if len(along) != 1:
            return _label(name)
    key = name if name in along else along[0]
    return _label(name, coords[key].values, coords[key].attrs)


def labels_of(values: Any) -> list[_core.AxisLabel]:
    """Empty for any other array. None of these packages is imported, so they are known by their members."""
    if hasattr(type(values), "get_dims"):
        return [_of_netcdf4(dimension) for dimension in values.get_dims()]
    if hasattr(type(values), "make_scale"):
        return [_of_h5py(dimension) for dimension in values.dims]
    dims = getattr(values, "dims", None)
    if not isinstance(dims, tuple):
        return []
    return [_of_xarray(name, getattr(values, "coords", {})) for name in dims]
