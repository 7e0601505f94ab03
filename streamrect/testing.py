"""For testing a stage: run it without processes, and hold it to the contract of every stage."""

import inspect
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Literal

import numpy as np
from msgspec.structs import replace

from streamrect import weights
from streamrect.arrays import Pixels
from streamrect.engine import messages, registry
from streamrect.engine.config import checked
from streamrect.engine.graph import Node
from streamrect.engine.host import Host, read_only
from streamrect.face.chart import mix
from streamrect.face.head import load_head
from streamrect.face.tone import to_pixels
from streamrect.frame import Face, Frame, TrackEnd
from streamrect.picture import Picture
from streamrect.pipeline import Pipeline
from streamrect.stage import Context, Source, SourceInfo, Stage

Kind = Literal["video", "still", "live"]
_CHAIN = "detect", "landmark", "estimate", "smooth", "frontalize"
_RATE_HZ = 15


def sample_picture(shift_px: int = 0) -> Pixels:
    """RGB, 320 by 240: the average face, which is nobody's, on grey."""
    chart = load_head(None).chart
    scene = np.full((240, 320, 3), 0.2, np.float32)
    place = scene[30:222, 64 + shift_px : 256 + shift_px]
    place[:] = mix(place.copy(), chart.mean_face, chart.silhouette)
    return to_pixels(scene)


def sample_frames(count: int = 12, through: str | None = "frontalize") -> list[Frame]:
    """A short video of that face, as it leaves a default stage, or with None the source."""
    return [messages.clone(frame) for frame in _sample(count, through)]


def run_stage(
    stage: type[Stage[Any]],
    frames: Iterable[Frame],
    *,
    kind: Kind = "video",
    out_dir: Path | None = None,
    **options: Any,
) -> list[Frame]:
    """All that a stage yields for some frames, which are given as a run would give them."""
    with TemporaryDirectory() as scratch:
        steps = _steps(stage, list(frames), kind, out_dir or Path(scratch), options)
        return [frame for step in steps for frame in step]


class StageContract:
    """Subclass it as `TestSomething` and set `stage`. Pytest then checks the stage."""

    stage: ClassVar[type[Stage[Any]]]
    options: Mapping[str, Any] = {}

    def frames(self) -> list[Frame]:
        """Override this if the stage needs a field that no default stage provides."""
        default = Pipeline().graph().nodes
        for earlier, node in pairwise(default):
            if node.stage_class().provides & self.stage.provides:  # it stands in for that stage
                return sample_frames(through=earlier.name if earlier.after else None)
        return sample_frames()

    def test_says_what_it_does(self) -> None:
        assert self.stage.__doc__, "`streamrect plugins` shows the class's docstring"
        assert not inspect.isabstract(self.stage)

    def test_keeps_the_order_and_holds_back_no_more_than_it_declares(self, tmp_path: Path) -> None:
        frames, seen = self.frames(), list[int]()
        limit = self.stage.lookahead_frames(self._options())
        for given, step in enumerate(self._steps(frames, tmp_path)):
            seen += [frame.index for frame in step]
            late = [
                frame.index for frame in step if frame.index < min(given, len(frames) - 1) - limit
            ]
            assert not late, f"frames {late} were held back longer than `lookahead_frames` says"
        assert seen == sorted(seen), "frames came out of order"

    def test_gives_what_it_provides(self, tmp_path: Path) -> None:
        frames = self._run(self.frames(), tmp_path)
        owners = _owners(frames)
        for name in self.stage.provides:
            given = (
                getattr(each, name, None) not in (None, []) or name in each.extras
                for each in owners
            )
            assert any(given), f"it provides {name!r}, but nothing that it yielded has that"

    def test_gives_the_same_again_and_changes_nothing_that_it_has_yielded(
        self, tmp_path: Path
    ) -> None:
        at_once = [_sent(f) for step in self._steps(self.frames(), tmp_path / "a") for f in step]
        later = [_sent(frame) for frame in self._run(self.frames(), tmp_path / "b")]
        assert at_once == later, "two runs differ, or it changed a frame after yielding it"

    def test_reads_nothing_that_it_says_it_does_not(self, tmp_path: Path) -> None:
        unread = self.stage.unread(self._options())
        bare = [
            messages.Findings.of(frame, unread).with_picture(
                Picture.blank((320, 240)) if "picture" in unread else frame.picture
            )
            for frame in self.frames()
        ]
        runs = self._run(self.frames(), tmp_path / "a"), self._run(bare, tmp_path / "b")
        whole, without = ([_sent(frame, unread) for frame in frames] for frames in runs)
        assert whole == without, f"its results depend on {set(unread)}, which it lists as `unread`"

    def test_writes_only_its_outputs(self, tmp_path: Path) -> None:
        self._run(self.frames(), tmp_path)
        stray = {path.name for path in tmp_path.iterdir()} - {*self.stage.outputs}
        assert not stray, f"it wrote {stray}, which its `outputs` do not list"

    def test_takes_any_picture_with_nobody_in_it(self, tmp_path: Path) -> None:
        sizes = (1, 1), (17, 33), (240, 320), (480, 2)
        frames = [
            Frame(
                source="empty",
                index=index,
                time_s=index,
                picture=Picture.from_rgb(np.zeros(size, "u1")),
            )
            for index, size in enumerate(sizes)
        ]
        assert self._run(frames, tmp_path)[-1].last

    def test_takes_a_still(self, tmp_path: Path) -> None:
        assert self._run(self.frames()[:1], tmp_path, "still")[-1].last

    def test_takes_a_face_at_the_edge(self, tmp_path: Path) -> None:
        frames = self.frames()
        for frame in frames:
            for face in frame.faces:
                face.box_xywh = -30.5 + 30 * frame.index, -20.0, 60.0, 70.0
        assert self._run(frames, tmp_path)[-1].last

    def test_takes_a_camera_that_drops_out(self, tmp_path: Path) -> None:
        *frames, last = self.frames()
        notice = replace(frames[-1], interruption=True, faces=[], tracks_ended=last.tracks_ended)
        assert self._run([*frames, notice], tmp_path, "live")[-1].interruption

    def _options(self) -> Any:
        return checked(self.options, registry.options_class(self.stage), self.stage.__name__)

    def _steps(
        self, frames: list[Frame], folder: Path, kind: Kind = "video"
    ) -> Iterator[list[Frame]]:
        folder.mkdir(exist_ok=True)
        return _steps(self.stage, frames, kind, folder, self.options)

    def _run(self, frames: list[Frame], folder: Path, kind: Kind = "video") -> list[Frame]:
        return [frame for step in self._steps(frames, folder, kind) for frame in step]


def _steps(
    stage: type[Stage[Any]],
    frames: Sequence[Frame],
    kind: Kind,
    out_dir: Path,
    options: Mapping[str, Any],
) -> Iterator[list[Frame]]:
    """What comes out for each frame, and then for the flush."""
    weights.fetch(stage.weights)
    lasts = {frame.source: frame for frame in frames}
    node = Node(
        name=stage.__name__,
        target=registry.target_of(stage),
        table=dict(options),
        after=() if issubclass(stage, Source) else ("source",),
        worker="",
        inputs=(),
        origins=("source",),
    )
    node = replace(node, lookahead_frames=stage.lookahead_frames(node.options()))
    sources = tuple(SourceInfo(name=name, kind=kind) for name in lasts)
    fields = {name for owner in _owners(frames) for name in owner.extras}
    host = Host(node, Context(out_dir=out_dir, sources=sources, fields=frozenset(fields)))
    for frame in frames:
        given = messages.clone(replace(frame, last=frame is lasts[frame.source]))
        yield list(host.take(replace(given, picture=read_only(given.picture))))
    yield list(host.finish())


def _owners(frames: Sequence[Frame]) -> list[Frame | Face | TrackEnd]:
    faces = [face for frame in frames for face in frame.faces]
    return [*frames, *faces, *(end for frame in frames for end in frame.tracks_ended)]


@cache
def _sample(count: int, through: str | None) -> list[Frame]:
    later = _CHAIN[_CHAIN.index(through) + 1 :] if through else _CHAIN
    with Pipeline().without(*later).open("sample") as session:
        pictures = (sample_picture(index % 40) for index in range(count))
        frames = [
            f for index, rgb in enumerate(pictures) for f in session.push(rgb, index / _RATE_HZ)
        ]
        ends = [end for notice in session.close() for end in notice.tracks_ended]
    frames = [replace(frame, captured_unix_s=None) for frame in frames]
    frames[-1].last, frames[-1].tracks_ended = True, ends
    return frames


def _sent(frame: Frame, unread: frozenset[str] = frozenset()) -> tuple[bytes, bytes]:
    """As another worker would get it."""
    pixels = b"" if "picture" in unread else frame.picture.y.tobytes()
    return messages.encode_struct(messages.Findings.of(frame, unread)), pixels
