"""The built-in stages. Each is found by entry point, as a plugin would be."""

from pathlib import Path

DEFAULT_GRAPH = Path(__file__).with_name("default.toml")
WARM_MODULES = (f"{__name__}.warm",)
