"""Pixels in shared memory: written once, and read in place by every worker.

Each worker owns one pool, and can read all of them. The pools are stretches of one nameless file.
"""

import mmap
import os
import weakref
from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import Struct

from streamrect.arrays import Pixels
from streamrect.picture import ColorMatrix, Picture

# Address space only: memory is taken as frames need it.
SPAN_BYTES = 1 << 30


class Place(Struct, frozen=True, array_like=True):
    """Where a picture's three planes lie, one after another."""

    pool: int
    offset: int
    luma_shape: tuple[int, int]
    chroma_shape: tuple[int, int]
    full_range: bool
    matrix: ColorMatrix


class SharedPicture(Picture):
    """A picture in a pool. A copy with other planes, as `replace` makes, has no `place`."""

    __slots__ = ("place",)


def place_of(picture: Picture) -> Place | None:
    return getattr(picture, "place", None)


def size_bytes(picture: Picture) -> int:
    return int(picture.y.size + 2 * picture.u.size)


class Pools:
    """One worker's access to the pools."""

    def __init__(self, fd: int, own: int, queue_bytes: int, held_frames: int) -> None:
        """The own pool grows to hold a full queue, and `held_frames` more."""
        self._fd = fd
        self._own = own
        self._queue_bytes = queue_bytes
        self._held_frames = held_frames
        self._maps: dict[int, mmap.mmap] = {}
        self._ends: dict[int, int] = {}  # of the blocks in use, by their start
        self._reserved_bytes = 0

    def store(self, picture: Picture) -> Picture:
        """Move a picture into the own pool, or return it as it is if there is no room.

        Never waiting for room is what keeps a stage that holds frames from stalling the graph.
        """
        offset = self._allocate(size_bytes(picture))
        if offset is None:
            return picture
        place = Place(
            self._own, offset, picture.y.shape, picture.u.shape, picture.full_range, picture.matrix
        )
        planes = (picture.y, picture.u, picture.v)
        for target, plane in zip(_planes(self._block(place), place), planes, strict=True):
            np.copyto(target, plane)
        return self.view(place, partial(self._ends.pop, offset))

    def view(self, place: Place, on_release: Callable[[], object]) -> Picture:
        """Read a stored picture. `on_release` is called once no view of its pixels is left."""
        block = self._block(place)
        block.flags.writeable = False
        weakref.finalize(block, on_release)
        y, u, v = _planes(block, place)
        picture = SharedPicture(y, u, v, place.full_range, place.matrix)
        object.__setattr__(picture, "place", place)
        return picture

    def holds(self, place: Place) -> bool:
        """Whether a place that came in a message lies within the pools."""
        sides = *place.luma_shape, *place.chroma_shape
        end = place.offset + _area(place.luma_shape) + 2 * _area(place.chroma_shape)
        in_span = min(sides) > 0 and place.offset >= 0 and end <= SPAN_BYTES
        known = place.pool in self._maps
        return in_span and (known or 0 < _start(place.pool) < os.fstat(self._fd).st_size)

    def _block(self, place: Place) -> Pixels:
        if place.pool not in self._maps:
            self._maps[place.pool] = mmap.mmap(self._fd, SPAN_BYTES, offset=_start(place.pool))
        count = _area(place.luma_shape) + 2 * _area(place.chroma_shape)
        return np.frombuffer(self._maps[place.pool], np.uint8, count, place.offset)

    def _allocate(self, count: int) -> int | None:
        """First fit, which keeps to the low addresses that are already reserved."""
        count += -count % mmap.PAGESIZE
        offset = 0
        for start, end in sorted(self._ends.copy().items()):
            if start - offset >= count:
                break
            offset = end
        end = offset + count
        if end > self._reserved_bytes:
            if end > min(self._queue_bytes + self._held_frames * count, SPAN_BYTES):
                return None
            # A write can report that memory ran out. A first touch of the map would be SIGBUS.
            zeros = bytes(end - self._reserved_bytes)
            at = _start(self._own) + self._reserved_bytes
            try:
                if os.pwrite(self._fd, zeros, at) < len(zeros):
                    return None
            except OSError:
                return None
            self._reserved_bytes = end
        self._ends[offset] = end
        return offset


def _start(pool: int) -> int:
    """The file's first stretch is the ledger's."""
    return (1 + pool) * SPAN_BYTES


def _area(shape: tuple[int, int]) -> int:
    return shape[0] * shape[1]


def _planes(block: Pixels, place: Place) -> tuple[Pixels, Pixels, Pixels]:
    luma = _area(place.luma_shape)
    chroma = block[luma:].reshape(2, *place.chroma_shape)
    return block[:luma].reshape(place.luma_shape), chroma[0], chroma[1]
