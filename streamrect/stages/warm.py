"""Imported before workers are forked, so that they share the default stages and their models."""

from importlib import import_module

from streamrect.face.head import load_head
from streamrect.face.light import load_light
from streamrect.face.reading import load_profile
from streamrect.face.relighter import load_relighter

for _name in "source detect landmark estimate smooth frontalize records annotate report".split():  # noqa: SIM905
    import_module(f"streamrect.stages.{_name}")
for _load in (load_head, load_light, load_profile, load_relighter):
    _load(None)
