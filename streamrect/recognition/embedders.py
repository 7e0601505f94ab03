"""Finding an embedder by what the user calls it: an entry point's name, or an ONNX file."""

from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path

from streamrect.embedder import Embedder
from streamrect.engine.wording import describe, suggest
from streamrect.errors import UsageError
from streamrect.weights import fetch

DEFAULT = "dlib"


def installed() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="streamrect.embedders")}


def is_file(name: str) -> bool:
    return name.lower().endswith(".onnx")


def embedder_class(name: str) -> type[Embedder]:
    if name not in installed():
        if name == DEFAULT:
            raise UsageError(
                "dlib's embedder is not installed: run `pip install ./plugins/dlib` in the "
                "checkout, or enroll with --embedder FILE.onnx"
            )
        raise UsageError(f"no embedder {name!r}; {suggest(name, [*installed(), 'FILE.onnx'])}")
    try:
        found = installed()[name].load()
    except Exception as error:
        raise UsageError(f"cannot load the embedder {name}: {describe(error)}") from error
    if not (isinstance(found, type) and issubclass(found, Embedder)):
        raise UsageError(f"the embedder {name} is not a subclass of streamrect.Embedder")
    return found


def load_embedder(name: str) -> Embedder:
    if not is_file(name):
        kind = embedder_class(name)
        fetch(kind.weights)
        return kind()
    if not find_spec("onnx"):
        raise UsageError("ONNX files need the `onnx` extra: pip install '.[onnx]' in the checkout")
    from streamrect.recognition.arcface import ArcFace

    return ArcFace(Path(name))
