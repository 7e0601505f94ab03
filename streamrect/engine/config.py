"""Reading a config, and laying it and `--set` over the default graph."""

import json
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

from streamrect.credentials import redact
from streamrect.engine.wording import suggest
from streamrect.errors import UsageError
from streamrect.retention import Retention

_MOST_CHARACTERS = 4_000_000

Table = dict[str, Any]
StructT = TypeVar("StructT", bound=Struct)


class Settings(Struct, frozen=True, kw_only=True):
    """The keys above a config's first table."""

    default_graph: bool = True
    """Whether the config extends the default graph, or is the whole graph."""
    without: tuple[str, ...] = ()
    """Stages to take out, as `--without` does."""
    placement: Literal["auto", "one", "each"] = "auto"
    """Follow the `worker` keys and use lanes, or run all in one worker, or each in its own."""
    lanes: Annotated[int, Meta(ge=1, le=256)] | None = None
    """The most copies of the face stages that run side by side.

    By default one for each core, up to 16, or just one if the config names any `worker`.
    """
    queue_mb: Annotated[float, Meta(gt=0)] = 64.0
    """The pixels that a source stage may have on their way through the graph, in each lane."""
    live_frames: Annotated[int, Meta(ge=1, le=32)] | None = None
    """The same in frames, on a live run. By default 2 to 4. More add delay under overload."""
    stuck_s: Annotated[float, Meta(ge=2)] | None = None
    """A worker that spends this long on one frame is taken for hung: 20 on cameras, else 600."""
    keep_days: Annotated[float, Meta(gt=0)] = Retention().days
    """A live run deletes each hour this long after its end. `inf` turns a limit off."""
    keep_gb: Annotated[float, Meta(gt=0)] = Retention().gb
    """And its oldest hours, to keep records, shots and videos within this many 10⁹ bytes."""

    def stuck_limit_s(self, *, live: bool) -> float:
        return self.stuck_s or (20 if live else 600)

    @property
    def queue_bytes(self) -> int:
        return int(self.queue_mb * 2**20)

    @property
    def retention(self) -> Retention:
        return Retention(self.keep_days, self.keep_gb)


class Config(Struct, frozen=True, kw_only=True):
    settings: Settings
    stages: dict[str, Table]
    file: Path | None = None
    from_file: dict[str, Table] = {}
    """The stages as that file alone has them, to tell whether a mistake is its own."""


def load_config(
    default: Path,
    path: Path | None = None,
    assignments: Iterable[str | Table] = (),
) -> Config:
    """Lay the file at `path` over `default`, and each table or "STAGE.OPTION=VALUE" over both."""
    table = own = _read(path) if path else {}
    if path:
        checked(_split(own)[0], Settings, str(path))
        for stage in _split(own)[1].values():
            if names_a_file(use := str(stage.get("use"))):
                stage["use"] = str(path.parent / Path(use).expanduser())
    for each in assignments:
        table = _merged(table, _parse_assignment(each) if isinstance(each, str) else each)
    keys, stages = _split(table)
    if any("worker" in stage for stage in stages.values()):  # lanes would undo the user's placing
        keys.setdefault("lanes", 1)
    settings = checked(keys, Settings, "the config")
    base = _read(default) if settings.default_graph else {}
    from_file = _merged(base, _split(own)[1])
    return Config(settings=settings, stages=_merged(base, stages), file=path, from_file=from_file)


def names_a_file(use: str) -> bool:
    return use.rpartition(":")[0].endswith(".py")


def _split(table: Table) -> tuple[Table, dict[str, Table]]:
    """The settings' keys, and the stages."""
    stages = {name: value for name, value in table.items() if isinstance(value, dict)}
    return {key: value for key, value in table.items() if key not in stages}, stages


def checked(table: Mapping[str, Any], kind: type[StructT], owner: str) -> StructT:
    """Turn a table into a struct, or say which key is wrong and what would be right."""
    fields = {field.encode_name: field for field in msgspec.structs.fields(kind)}
    for key in table:
        if key not in fields:
            raise UsageError(f"{owner} has no option {key!r}; {suggest(key, fields)}")
        _check_named_tables(table[key], fields[key].type, f"{owner}.{key}")
    try:
        return msgspec.convert(table, kind, dec_hook=_from_text)
    except msgspec.ValidationError as error:
        reason, _, where = str(error).partition(" - at `$.")
        reason = reason[0].lower() + reason[1:].replace("`", "")
        if not where:
            raise UsageError(f"{owner}: {reason}") from None
        key = where.removesuffix("`")
        if key not in fields:
            raise UsageError(f"{owner}: {key} is wrong: {reason}") from None
        if choices := _choices(fields[key].type):
            reason = suggest(str(table[key]), choices)
        raise UsageError(f"{owner}: {key} cannot be {redact(repr(table[key]))}; {reason}") from None


def _check_named_tables(value: object, annotation: object, owner: str) -> None:
    """In `dict[str, SomeStruct]`, msgspec's own message would not say which entry is wrong."""
    if isinstance(value, dict) and get_origin(annotation) is dict:
        kind = get_args(annotation)[1]
        for name, table in value.items():
            if isinstance(table, dict) and isinstance(kind, type) and issubclass(kind, Struct):
                checked(table, kind, f"{owner}.{name}")


def _choices(annotation: object) -> list[str]:
    info = msgspec.inspect.type_info(annotation)
    kinds = info.types if isinstance(info, msgspec.inspect.UnionType) else [info]
    return [str(v) for k in kinds if isinstance(k, msgspec.inspect.LiteralType) for v in k.values]


def _from_text(kind: type, value: object) -> Path:
    if kind is Path and isinstance(value, str | Path):
        return Path(value).expanduser()
    raise TypeError(f"Expected `{kind.__name__}`, got `{type(value).__name__}`")


def _read(path: Path) -> Table:
    try:
        with path.open(encoding="utf-8-sig") as file:
            if len(text := file.read(_MOST_CHARACTERS + 1)) > _MOST_CHARACTERS:
                raise UsageError(f"{path} is longer than a config may be: 4 MB")
        return tomllib.loads(text)
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise UsageError(f"{path} nests its values too deeply") from None
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise UsageError(f"{path} is not TOML: {error}") from None


def _merged(base: Table, changes: Table) -> Table:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both_tables else value
    return merged


def _parse_assignment(assignment: str) -> Table:
    path, equals, text = assignment.partition("=")
    first, *rest = path.strip().split(".")
    if not (equals and first and all(rest)):
        raise UsageError(f"--set takes STAGE.OPTION=VALUE; got {assignment!r}")
    value = _parse_value(text)
    for key in reversed(rest):
        value = {key: value}
    return {first: value}


def _parse_value(text: str) -> object:
    """TOML, or JSON, which can say null, or else a word that needs no quotes."""
    with suppress(ValueError):
        return tomllib.loads(f"value = {text}")["value"]
    with suppress(ValueError):
        return json.loads(text)
    return text
