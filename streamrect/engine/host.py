"""One stage of the graph at work: its instances, and the promise of one last frame a source."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from streamrect.engine.graph import Node
from streamrect.engine.remote.client import StandIn
from streamrect.engine.timing import Timing
from streamrect.engine.wording import describe
from streamrect.errors import StreamrectError
from streamrect.frame import Frame
from streamrect.picture import Picture
from streamrect.stage import Context, Stage


class StageError(StreamrectError):
    def __init__(self, stage: str, cause: BaseException, frame: Frame | None = None) -> None:
        where = f" on frame {frame.index} of {frame.source}" if frame else ""
        hint = "" if isinstance(cause, StreamrectError | OSError) else " (--verbose shows where)"
        super().__init__(f"stage {stage} failed{where}: {describe(cause)}{hint}")


class Host:
    def __init__(self, node: Node, context: Context) -> None:
        self.node = node
        self.counts: Counter[str] = Counter()
        self.timing = Timing()
        self._sources = {source.name: source for source in context.sources}
        self._context = context
        self._open: dict[str, Stage[Any]] = {}  # by source, until its last frame has come out
        self._lasts: dict[str, Frame] = {}  # the frame that each ending source will end with
        self._ended: set[str] = set()  # sources whose frame in `_lasts` is ready to go
        self._owed: dict[str, list[Frame]] = {}  # frames that end tracks, until they come out
        try:
            self._class = node.stage_class()
            self._options = node.options()
            self.shared = None if self._class.per_source else self._start(context)
            # A camera's first frame would go stale while a model loads.
            cameras = [each.name for each in context.sources if each.kind == "live"]
            self._unused = {} if self.shared else {name: self._start_for(name) for name in cameras}
        except Exception as error:
            raise StageError(node.name, error) from error

    def take(self, frame: Frame) -> Iterator[Frame]:
        source, last = frame.source, frame.last
        self.timing.frames += not frame.interruption
        try:
            if source not in self._open:
                self._open[source] = (
                    self.shared or self._unused.pop(source, None) or self._start_for(source)
                )
            stage = self._open[source]
            if last:
                self._lasts[source] = frame
            if frame.tracks_ended:
                self._owed.setdefault(source, []).append(frame)
            yield from self._all_but_lasts(stage.process(frame))
            if last and not self.shared:
                yield from self._flush(stage)
            # An instance for the whole run that looks ahead may yet yield the frame.
            if last and not (self.shared and self.node.lookahead_frames):
                self._ended.add(source)
        except Exception as error:
            raise StageError(self.node.name, error, frame) from error
        yield from self._close_ended()

    def tick(self) -> None:
        try:
            if self.shared:
                self.shared.tick()
        except Exception as error:
            raise StageError(self.node.name, error) from error

    def finish(self) -> Iterator[Frame]:
        """Call when no more frames will come."""
        try:
            for stage in [self.shared] if self.shared else self._unused.values():
                yield from self._flush(stage)
        except Exception as error:
            raise StageError(self.node.name, error) from error
        self.shared = None
        self._ended.update(self._lasts)
        yield from self._close_ended()

    def abandon(self) -> None:
        for stage in [self.shared] if self.shared else self._open.values():
            stage.abandon()
        self.shared, self._open = None, {}

    def _start_for(self, source: str) -> Stage[Any]:
        return self._start(replace(self._context, source=self._sources[source]))

    def _start(self, context: Context) -> Stage[Any]:
        stage = (
            StandIn(self.node, context) if self.node.remote else self._class(self._options, context)
        )
        stage.start()
        return stage

    def _flush(self, stage: Stage[Any]) -> Iterator[Frame]:
        yield from self._all_but_lasts(stage.flush())
        self.counts.update(stage.summary())

    def _all_but_lasts(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Keep back a frame that may be its source's last, in case the stage yields another."""
        if frames is None:
            raise StreamrectError("it returned None; `process` must `yield frame`")
        for frame in frames:
            if not isinstance(frame, Frame):
                raise StreamrectError(f"it yielded a {type(frame).__name__}, and not a Frame")
            source = frame.source
            if source not in self._open:
                raise StreamrectError(f"it yielded a frame of {source}, which has ended")
            earlier = self._lasts.get(source)
            # An interruption has the number of the frame before it, which may still be held.
            if earlier and (frame.last or _place(frame) >= _place(earlier)):
                self._lasts[source] = frame
                if source in self._ended:
                    yield self._with_owed(replace(earlier, last=False))
                self._ended.add(source)
            else:
                yield self._with_owed(replace(frame, last=False) if frame.last else frame)

    def _close_ended(self) -> Iterator[Frame]:
        for source in sorted(self._ended):
            del self._open[source]
            yield self._with_owed(replace(self._lasts.pop(source), last=True))
        self._ended.clear()

    def _with_owed(self, frame: Frame) -> Frame:
        """Tracks that ended on frames that the stage dropped end on the next one instead."""
        if not (owed := self._owed.pop(frame.source, None)):
            return frame
        if later := [each for each in owed if _place(each) > _place(frame)]:
            self._owed[frame.source] = later
        ends = [end for each in owed if _place(each) < _place(frame) for end in each.tracks_ended]
        missing = [end for end in ends if all(end.track != e.track for e in frame.tracks_ended)]
        return replace(frame, tracks_ended=missing + frame.tracks_ended)


def read_only(picture: Picture) -> Picture:
    y, u, v = picture.y.view(), picture.u.view(), picture.v.view()
    y.flags.writeable = u.flags.writeable = v.flags.writeable = False
    return dataclasses.replace(picture, y=y, u=u, v=v)


def _place(frame: Frame) -> tuple[int, bool]:
    return frame.index, frame.interruption
