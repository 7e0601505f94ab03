"""The head model that `streamrect train head` computes, and its file."""

from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from streamrect.arrays import Floats
from streamrect.errors import StreamrectError, UsageError
from streamrect.face.chart import Chart
from streamrect.face.scheme import Scheme
from streamrect.storage import SHIPPED, load_arrays, save_arrays

_KIND, _VERSION = "head", 1
_HALF_PRECISION = {"modes", "mean_face", "silhouette", "face", "skin", "features"}


@dataclass(frozen=True, eq=False)
class HeadModel:
    chart: Chart
    schemes: dict[str, Scheme]

    def scheme(self, name: str) -> Scheme:
        if name not in self.schemes:
            raise StreamrectError(
                f"the head model has no correspondence for the landmark scheme {name!r}, "
                f"only for {', '.join(self.schemes)}"
            )
        return self.schemes[name]

    def save(self, path: Path) -> None:
        parts: dict[str, Any] = {"chart": self.chart}
        parts |= {f"schemes/{name}": scheme for name, scheme in self.schemes.items()}
        arrays = {
            f"{prefix}/{field.name}": _stored(field.name, getattr(part, field.name))
            for prefix, part in parts.items()
            for field in fields(part)
        }
        save_arrays(path, _KIND, _VERSION, arrays)


@cache
def load_head(path: str | None = None) -> HeadModel:
    """The shipped model, unless a file is named."""
    file = Path(path) if path else SHIPPED / "head.npz"
    parts: dict[str, dict[str, Any]] = {}
    for key, array in load_arrays(file, _KIND, _VERSION).items():
        prefix, _, name = key.rpartition("/")
        parts.setdefault(prefix, {})[name] = array if array.ndim else array.item()
    try:
        chart = Chart(**parts.pop("chart"))
        schemes = {name.removeprefix("schemes/"): Scheme(**part) for name, part in parts.items()}
    except (KeyError, TypeError) as error:
        raise UsageError(f"{file}: the head model is incomplete ({error})") from error
    return HeadModel(chart, schemes)


def _stored(name: str, value: Floats | int) -> Floats | int:
    if isinstance(value, int):
        return value
    return value.astype(np.float16 if name in _HALF_PRECISION else np.float32)
