"""A struct's fields, with the docstring that stands under each in its source."""

import ast
import inspect
import textwrap
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import msgspec
from msgspec import Struct
from msgspec import inspect as types

_PLAIN = {"Bool": "true or false", "Int": "integer", "Float": "number", "Str": "text"}
_BOUNDS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}


@dataclass(frozen=True)
class OptionListing:
    name: str
    kind: str
    default: str
    about: str


def options_of(struct: type[Struct]) -> list[OptionListing]:
    notes = docstrings(struct)
    return [
        OptionListing(
            field.encode_name,
            _kind(types.type_info(field.type)),
            _default(field),
            notes.get(field.name, ""),
        )
        for field in msgspec.structs.fields(struct)
    ]


def docstrings(struct: type) -> dict[str, str]:
    notes = {}
    for ancestor in reversed(struct.__mro__):
        with suppress(OSError, TypeError):  # It has no source.
            (definition,) = ast.parse(textwrap.dedent(inspect.getsource(ancestor))).body
            for pair in pairwise(getattr(definition, "body", ())):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        notes[name] = " ".join(text.split())
    return notes


def _default(field: msgspec.structs.FieldInfo) -> str:
    if field.required:
        return "required"
    value = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
    return "none" if value is None else msgspec.json.encode(value, enc_hook=str).decode()


def _kind(info: types.Type) -> str:
    match info:
        case types.UnionType(kinds):
            return " or ".join(
                _kind(each) for each in kinds if not isinstance(each, types.NoneType)
            )
        case types.LiteralType(values):
            return ", ".join(map(str, values))
        case types.CollectionType() | types.TupleType():
            return "list"
        case types.DictType() | types.StructType():
            return "table"
    bounds = (
        f"{sign} {v:g}" for k, sign in _BOUNDS.items() if (v := getattr(info, k, None)) is not None
    )
    plain = _PLAIN.get(type(info).__name__.removesuffix("Type"), "text")
    return f"{plain} {' and '.join(bounds)}".strip()
