"""The arguments and the results of a gradient."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from numpy.typing import ArrayLike

from fp64sim._arguments import Array, Labelled, as_array, items, labelled, text
from fp64sim._errors import ConfigError

Names: TypeAlias = str | Iterable[str]
Gradients: TypeAlias = dict[str, Any]


def names(given: Names, what: str) -> list[str]:
    if not isinstance(given, Iterable):
        raise ConfigError(f"error: {what} takes a list of names, not {type(given).__name__}")
    return [text(name, what) for name in ([given] if isinstance(given, str) else given)]


def arrays(given: Mapping[str, ArrayLike] | None, what: str) -> dict[str, Labelled]:
    return {name: labelled(values, f"{what}[{name!r}]") for name, values in items(given, what)}


def numbers(given: Mapping[str, ArrayLike] | None, what: str) -> dict[str, float]:
    found = {name: as_array(value, f"{what}[{name!r}]") for name, value in items(given, what)}
    for name, value in found.items():
        if value.size != 1:
            raise ConfigError(f"error: {what}[{name!r}] takes one number, not {value.size}")
    return {name: value.item() for name, value in found.items()}


def by_input(found: Mapping[str, Array], order: Sequence[str] = ()) -> Gradients:
    """One number becomes a scalar of NumPy's, and the lines of a separable kernel a dict."""
    gradients: Gradients = {name: {} for name in order}
    for key, array in found.items():
        name, _, line = key.partition(".")
        if line in ("z", "y", "x"):
            gradients.setdefault(name, {})[line] = array
        else:
            gradients[key] = array[()] if array.ndim == 0 else array
    return gradients
