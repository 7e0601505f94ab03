"""A JSON Schema for configs."""

import tomllib
from collections import defaultdict
from typing import Any

import msgspec

from streamrect.catalog.options import docstrings
from streamrect.catalog.stages import installed_stages
from streamrect.engine import registry
from streamrect.engine.config import Settings
from streamrect.engine.wiring import Wiring
from streamrect.stages import DEFAULT_GRAPH

Schema = dict[str, Any]


def config_schema() -> Schema:
    """A table is held to the options of the stage that its `use`, or else its name, stands for."""
    stages = [stage for stage in installed_stages() if not stage.error]
    structs = [registry.options_class(registry.load_stage(stage.target)) for stage in stages]
    structs_all: list[type] = [Settings, Wiring, *structs]
    references, definitions = msgspec.json.schema_components(
        structs_all, ref_template="#/$defs/{name}", schema_hook=lambda kind: {"type": "string"}
    )
    keys = []
    for struct, reference in zip(structs_all, references, strict=True):
        properties = definitions[reference["$ref"].rpartition("/")[2]].get("properties", {})
        notes = docstrings(struct)
        keys.append({k: own | {"description": notes.get(k, "")} for k, own in properties.items()})
    settings, wiring, *options = keys

    defaults = tomllib.loads(DEFAULT_GRAPH.read_text(encoding="utf-8"))
    by_role, by_name = defaultdict(list), []
    for stage, own in zip(stages, options, strict=True):
        role, _, use = stage.name.partition(".")
        table = {"properties": wiring | own, "additionalProperties": False}
        definitions[f"stage-{stage.name}"] = table | {"description": stage.about}
        then = {"$ref": f"#/$defs/stage-{stage.name}"}
        by_name.append({"if": _uses(stage.name), "then": then})
        usual = (
            defaults[role]["use"] == use if role in defaults else registry.uses_of(role)[1:] == []
        )
        short: Schema = {"properties": {"use": {"const": use or role}}} if usual else _uses(use)
        by_role[role].append({"if": short, "then": then})
    definitions["stage"] = {"type": "object", "properties": wiring, "allOf": by_name}
    any_stage = {"$ref": "#/$defs/stage"}
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A streamrect config",
        "type": "object",
        "properties": settings
        | {role: {"allOf": [any_stage, *ifs]} for role, ifs in by_role.items()},
        "additionalProperties": any_stage,
        "$defs": definitions,
    }
    plain: Schema = msgspec.json.decode(msgspec.json.encode(schema, enc_hook=str))
    return plain


def _uses(name: str) -> Schema:
    return {"properties": {"use": {"const": name}}, "required": ["use"]}
