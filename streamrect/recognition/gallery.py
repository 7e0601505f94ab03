"""The enrolled people, and their file: vectors and names, but no pictures."""

import glob
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from filelock import FileLock

from streamrect.arrays import Floats
from streamrect.embedder import Embedder, Impostors
from streamrect.errors import UsageError
from streamrect.recognition import embedders
from streamrect.storage import load_arrays, save_arrays

UNKNOWN = "unknown"
"""What a stranger is called, so nobody's name."""

_KIND, _VERSION = "gallery", 1
_SAME_PICTURE = 0.9999


@dataclass(frozen=True, eq=False)
class Gallery:
    embedder: str
    """As `--embedder` takes it."""
    fingerprint: str
    template: str
    names: tuple[str, ...] = ()
    """Whose each vector is."""
    vectors: Floats = field(default_factory=lambda: np.empty((0, 0), np.float32))
    impostors: Impostors | None = None
    """From `streamrect gallery calibrate`."""

    def people(self) -> dict[str, int]:
        """The number of pictures of each, by name."""
        return dict(sorted(Counter(self.names).items()))

    def with_pictures(self, pictures: Iterable[tuple[str, Floats]]) -> Self:
        """A picture that the person already has is not added again."""
        rows: dict[str, list[Floats]] = {}
        for name, vector in (*zip(self.names, self.vectors, strict=True), *pictures):
            own = rows.setdefault(name, [])
            if not any(vector @ other > _SAME_PICTURE * (vector @ vector) for other in own):
                own.append(vector)
        names = tuple(name for name, own in rows.items() for _ in own)
        vectors = [vector for own in rows.values() for vector in own]
        return replace(
            self, names=names, vectors=np.array(vectors, np.float32, ndmin=2)[: len(names)]
        )

    def without(self, names: Sequence[str]) -> Self:
        kept = [row for row, name in enumerate(self.names) if name not in names]
        return replace(self, names=tuple(self.names[r] for r in kept), vectors=self.vectors[kept])

    def save(self, path: Path) -> None:
        arrays = {
            "embedder": self.embedder,
            "fingerprint": self.fingerprint,
            "template": self.template,
            "names": np.array(self.names, str),
            "vectors": self.vectors,
            "impostors": [self.impostors.mean, self.impostors.deviation] if self.impostors else [],
        }
        save_arrays(path.resolve(), _KIND, _VERSION, arrays, private=True)


def normalized(name: str) -> str:
    """macOS spells accents in file names otherwise than keyboards do."""
    return unicodedata.normalize("NFC", name)


def load_gallery(path: Path) -> Gallery:
    if not path.exists():
        raise UsageError(
            f"no gallery at {path}; name one with --gallery, or run `streamrect enroll`"
        )
    arrays = load_arrays(path, _KIND, _VERSION)
    try:
        measured = list(map(float, arrays["impostors"]))
        gallery = Gallery(
            embedder=str(arrays["embedder"]),
            fingerprint=str(arrays["fingerprint"]),
            template=str(arrays["template"]),
            names=tuple(map(str, arrays["names"])),
            vectors=arrays["vectors"].astype(np.float32),
            impostors=Impostors(*measured) if measured else None,
        )
        if gallery.vectors.shape[:-1] != (len(gallery.names),):
            raise ValueError("names and vectors differ in number")
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError(f"{path}: the gallery is damaged ({error})") from None
    return gallery


def open_gallery(path: Path, name: str | None, *, create: bool = False) -> tuple[Gallery, Embedder]:
    """The gallery with its own embedder. Naming any other is refused."""
    if name and embedders.is_file(name):
        name = str(Path(name).absolute())
    if create and not path.exists():
        name = name or embedders.DEFAULT
        embedder = embedders.load_embedder(name)
        return Gallery(name, embedder.fingerprint(), embedder.template), embedder

    gallery = load_gallery(path)
    name = name or gallery.embedder
    if embedders.is_file(name) and embedders.is_file(gallery.embedder):
        if not Path(name).is_file():
            raise UsageError(f"{name} is not there; pass --embedder with the place of that file")
        gallery = replace(gallery, embedder=name)  # A file may move: its content is what counts.
    if name != gallery.embedder:
        raise UsageError(
            f"{path} was enrolled with {gallery.embedder}, not {name}; "
            f"pass --embedder {gallery.embedder}, or enroll into another --gallery"
        )
    embedder = embedders.load_embedder(name)
    check_embedder(path, gallery, embedder)
    return gallery, embedder


def check_embedder(path: Path, gallery: Gallery, embedder: Embedder) -> None:
    if (gallery.fingerprint, gallery.template) != (embedder.fingerprint(), embedder.template):
        raise UsageError(
            f"{path} was enrolled with another model than {gallery.embedder} is now; "
            "pass --embedder with that model, or enroll into another --gallery"
        )


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold this from reading a gallery to saving it, or one of two changes would be lost."""
    path = path.resolve()
    with FileLock(path.with_name(f".{path.name}.lock")):
        # What a killed writer left could hold someone who is about to be removed.
        for partial in path.parent.glob(f".{glob.escape(path.name)}.*.part"):
            partial.unlink()
        yield
