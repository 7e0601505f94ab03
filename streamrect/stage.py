"""The interface that every stage implements, built in or not."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar, Generic, Literal, TypeVar

from msgspec import Struct

from streamrect.arrays import Box
from streamrect.frame import Frame, Shot
from streamrect.retention import Retention
from streamrect.weights import Weights


class Options(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A stage's settings. Subclass it; the config is checked against the annotations."""


class OpenTrack(Struct, frozen=True):
    track: int
    first_frame: int
    last_frame: int
    box_xywh: Box
    shot_quality: float
    best_shot: Shot | None = None
    goes_on: bool = False
    """The records have it at the place where the run resumes."""


class Earlier(Struct, frozen=True):
    """How far a source had come, before its workers were restarted or its run was resumed."""

    frames: int
    time_s: float
    """Where to go on. It is infinite for a file that was finished."""
    tracks: int
    """The highest number given."""
    open_tracks: tuple[OpenTrack, ...] = ()
    first_s: float = 0.0
    """The time of a file's first frame in this run."""


class SourceInfo(Struct, frozen=True, kw_only=True):
    name: str
    """What records call the source. Never holds a credential."""
    kind: Literal["video", "still", "live"]
    address: str = ""
    """Where to read it, if its name does not say. Only its source stage is given this, and any
    password in it is masked in what workers write to standard error."""
    duration_s: float = 0.0
    """Of a video, if it is known."""
    cuts_s: tuple[float, ...] = ()
    """The times of frames at which a long video may be cut. They must depend on the file alone."""
    span_s: tuple[float, float] = (0.0, math.inf)
    """The part to read: from one cut to the next, with the frames at both."""
    earlier: Earlier | None = None
    stem: str = ""
    """For its files' names, where a stage knows only some of the run's sources."""

    @property
    def length_s(self) -> float:
        return min(self.span_s[1], self.duration_s) - self.span_s[0]

    def __repr__(self) -> str:
        return f"SourceInfo({self.name!r}, {self.kind})"


class Window(Struct, frozen=True):
    """The dashboard's way from a worker to the process that serves the page."""

    is_watched: Callable[[], bool] = lambda: False
    show: Callable[[bytes], None] = lambda data: None


class Context(Struct, frozen=True, kw_only=True):
    """What a stage may know about its run."""

    out_dir: Path
    sources: tuple[SourceInfo, ...]
    """Every source whose frames can reach this stage. One that cannot be read sends none."""
    source: SourceInfo | None = None
    """The one source that this instance sees; None unless the stage is `per_source`."""
    fields: frozenset[str] = frozenset()
    """All that the stages before it provide."""
    resumed: bool = False
    """The folder holds this run's earlier output, up to each source's `earlier`."""
    retention: Retention = Retention()
    """How much a live run keeps."""
    cores: int = 1
    """How many this worker may fill with threads of its own."""
    stopping: Callable[[], bool] = lambda: False
    """Whether the run has been asked to stop. A stage that waits for something must ask."""
    stop: Callable[[], None] = lambda: None
    """Asks the run to stop, as Ctrl-C does."""
    window: Window = Window()

    @property
    def live(self) -> bool:
        return any(source.kind == "live" for source in self.sources)


OptionsT = TypeVar("OptionsT", bound=Options)


class Stage(ABC, Generic[OptionsT]):
    """A step in the graph. It gets each source's frames in order, and never sees a socket."""

    needs: ClassVar[frozenset[str]] = frozenset()
    """Fields of `Frame` or `Face` that an earlier stage must provide."""
    provides: ClassVar[frozenset[str]] = frozenset()
    weights: ClassVar[tuple[Weights, ...]] = ()
    """Fetched before any worker starts."""
    per_source: ClassVar[bool] = True
    """One instance for each source, so state on `self` is per source; else one for the run."""
    in_parts: ClassVar[bool] = False
    """Whether it may run in several processes at once, with a long video cut up between them.

    Each part then gets a new instance, and numbers its own frames and tracks. This holds for the
    unbroken chain of such stages from the source on. Later stages get every video whole.
    """
    before: ClassVar[tuple[str, ...] | None] = None
    """Where it goes if a config does not say: before the stages in these roles, or all sinks.

    An empty tuple makes it a sink itself, beside `records`.
    """
    outputs: ClassVar[tuple[str, ...]] = ()
    """The files and folders that the stage may write, as names under `context.out_dir`."""

    def __init__(self, options: OptionsT, context: Context) -> None:
        self.options = options
        self.context = context

    @classmethod
    def lookahead_frames(cls, options: OptionsT) -> int:
        """The most frames of one source that the stage ever holds back."""
        return 0

    @classmethod
    def unread(cls, options: OptionsT) -> frozenset[str]:
        """Which of "picture" and "landmarks" it can do without, so that they need not be sent.

        The picture may then be blank, though of its true size, and `landmarks` and `head` None.
        """
        return frozenset()

    @classmethod
    def check(cls, options: OptionsT, sources: Sequence[SourceInfo]) -> None:
        """Called before the run makes any output: raise `UsageError` if it cannot work."""

    @classmethod
    def frames_kept(cls, options: OptionsT, context: Context) -> float | None:
        """For `--resume`: how many frames of `context.source` its outputs hold already.

        It is infinite if the stage needs none again, and None if it cannot be resumed.
        """
        return None if cls.outputs else math.inf

    @classmethod
    def greeting(cls, options: OptionsT) -> str:
        """A line for the start of a run, such as where the stage sends faces."""
        return ""

    def start(self) -> None:
        """Called in the worker, before the first frame."""

    @abstractmethod
    def process(self, frame: Frame) -> Iterable[Frame]:
        """Take a frame and yield zero or more, in order.

        A yielded frame belongs to the next stage: copy any part of it that you keep. A source's
        `last` frame cannot be dropped: if it never comes out, the engine passes it on. Tracks
        that end on a dropped frame end on the next instead.
        """

    def tick(self) -> None:
        """Called about once a second, frames or not, on a stage that is not `per_source`."""

    def flush(self) -> Iterable[Frame]:
        """Called after the last frame: yield what was held back, and finish any output."""
        return ()

    def abandon(self) -> None:
        """Called in place of `flush` when the run has broken: save what can be saved, at once."""

    def summary(self) -> Mapping[str, int]:
        """Counts for the run's summary, read after `flush` and summed over instances."""
        return {}


class Source(Stage[OptionsT]):
    """A stage at the head of the graph, where frames come from."""

    per_source = False

    @classmethod
    def has_inputs(cls, options: OptionsT) -> bool:
        """Whether its options name sources, so that it needs no inputs."""
        return False

    @classmethod
    @abstractmethod
    def find(cls, options: OptionsT, inputs: Sequence[str]) -> list[SourceInfo]:
        """List the sources that the inputs stand for. Called before the run makes any output."""

    @abstractmethod
    def read(self, source: SourceInfo) -> Generator[Frame, None, None]:
        """Yield one source's frames. The engine sets `last`, and may close the generator early.

        A `StreamrectError` ends this source alone: it is reported, and the run goes on.
        Each live source is read on a thread of its own, and read again after `Disconnected`.
        Its frames' numbers and times must go on rising from one call to the next.
        """

    def progress(self) -> float | None:
        """The share of `context.sources` that has been read, if that can be known."""
        return None

    def process(self, frame: Frame) -> Iterable[Frame]:
        yield frame
