"""The `push` sink: the annotated stream, to an RTSP server."""

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated

from msgspec import Meta

from streamrect.errors import UsageError
from streamrect.frame import Frame
from streamrect.outputs.broadcast import Broadcast
from streamrect.outputs.names import file_stems
from streamrect.outputs.overlay import Overlay
from streamrect.stage import Options, SourceInfo, Stage
from streamrect.stages.annotate import Preset
from streamrect.stages.cameras import Access, address, logged_in

_PLACEHOLDER = "{source}"


class PushOptions(Options, frozen=True, kw_only=True):
    url: str
    """What `--push` sets: rtsp://HOST/PATH. In it, {source} stands for the source's name."""
    user_env: str | None = None
    """The environment variable that holds the user's name."""
    password_env: str | None = None
    """The environment variable that holds the password."""
    insets: bool = True
    """Show each track's latest frontal shot."""
    preset: Preset = "ultrafast"
    """x264's preset: a slower one takes less bandwidth."""
    crf: Annotated[int, Meta(ge=1, le=51)] = 23
    """x264's quality: lower is better, and larger."""

    def url_for(self, stem: str) -> str:
        access = Access(user_env=self.user_env, password_env=self.password_env)
        return logged_in(self.url.replace(_PLACEHOLDER, stem), access, "push.url")


class Push(Stage[PushOptions]):
    """Pushes each source's annotated video to an RTSP server. A file goes at its own pace."""

    per_source = False
    before = ()

    @classmethod
    def check(cls, options: PushOptions, sources: Sequence[SourceInfo]) -> None:
        if not options.url.lower().startswith(("rtsp://", "rtsps://")):
            raise UsageError("push.url must begin with rtsp:// or rtsps://")
        options.url_for("source")
        if sum(source.kind == "live" for source in sources) > 1 and _PLACEHOLDER not in options.url:
            raise UsageError(f"with several cameras, push.url needs {_PLACEHOLDER} in its path")

    def start(self) -> None:
        self._stems = file_stems(self.context.sources)
        self._kinds = {source.name: source.kind for source in self.context.sources}
        self._open: dict[str, tuple[Overlay, Broadcast, float]] = {}
        self._dropped = 0

    def process(self, frame: Frame) -> Iterable[Frame]:
        if self._kinds[frame.source] != "still":
            self._send(frame)
        yield frame

    def flush(self) -> Iterable[Frame]:
        for source in list(self._open):
            self._close(source)
        return ()

    def summary(self) -> Mapping[str, int]:
        return {"frames not pushed": self._dropped} if self._dropped else {}

    def _send(self, frame: Frame) -> None:
        options = self.options
        if frame.source not in self._open:
            target = address(options.url_for(self._stems[frame.source]), Access())
            broadcast = Broadcast(target, {"preset": options.preset, "crf": str(options.crf)})
            zero_s = time.monotonic() - frame.time_s
            self._open[frame.source] = Overlay(insets=options.insets), broadcast, zero_s
        overlay, broadcast, zero_s = self._open[frame.source]
        canvas = overlay.draw(frame)
        while self._kinds[frame.source] == "video" and not self.context.stopping():
            if (early_s := zero_s + frame.time_s - time.monotonic()) <= 0:
                break
            time.sleep(min(early_s, 0.1))
        if not frame.interruption:
            broadcast.send(canvas, frame.time_s)
        if frame.last:
            self._close(frame.source)

    def _close(self, source: str) -> None:
        _, broadcast, _ = self._open.pop(source)
        broadcast.close()
        self._dropped += broadcast.dropped
