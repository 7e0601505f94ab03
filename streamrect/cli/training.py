"""What the `streamrect train` commands share: options, and the checks before they start."""

from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated

from typer import Option

from streamrect.errors import UsageError

_ICT = Option(metavar="PATH", help="ICT-FaceKit's FaceXModel folder, or ict.npz.")
Ict = Annotated[Path | None, _ICT]
IctNeeded = Annotated[Path, _ICT]
London = Annotated[Path, Option(metavar="DIR", help="The Face Research Lab London Set.")]
ModelFile = Annotated[Path, Option(metavar="FILE", help="Receives the model.")]
Scans = Annotated[
    Path | None, Option(metavar="PATH", help="Your own head scan, or a folder of them.")
]
Seed = Annotated[int, Option(min=0, max=2**32 - 1)]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace FILE.")]

_LIBRARIES = ("numba", "scipy", "sklearn", "trimesh")


def check_training(file: Path, overwrite: bool, *more_libraries: str) -> None:
    """Fail now, rather than after minutes of work. Makes the file's folder."""
    if not all(map(find_spec, _LIBRARIES + more_libraries)):
        raise UsageError("training needs the `train` extra: pip install '.[train]' in the checkout")
    if file.is_dir():
        raise UsageError(f"{file} is a folder; --out takes the name of a file")
    if file.exists() and not overwrite:
        raise UsageError(f"{file} exists; name another --out, or add --overwrite")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=file.parent).close()
    except FileExistsError as error:
        raise UsageError(f"cannot write {file}: {file.parent} is not a folder") from error
    except OSError as error:
        raise UsageError(f"cannot write {file}: {error.strerror}") from error
