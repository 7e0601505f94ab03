"""Every installed stage. One that cannot be loaded is listed with the reason."""

import inspect
from dataclasses import dataclass, field

from streamrect.catalog.options import OptionListing, options_of
from streamrect.engine import registry
from streamrect.errors import StreamrectError


@dataclass(frozen=True)
class Listing:
    name: str
    package: str
    target: str
    about: str = ""
    needs: list[str] = field(default_factory=list)
    provides: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    options: list[OptionListing] = field(default_factory=list)
    error: str = ""


def installed_stages() -> list[Listing]:
    listings = []
    for name, entry in sorted(registry.installed().items()):
        head = name, f"{entry.dist.name} {entry.dist.version}" if entry.dist else "", entry.value
        try:
            stage = registry.load_stage(entry.value)
            options = options_of(registry.options_class(stage))
        except (StreamrectError, TypeError, NameError) as error:
            listings.append(Listing(*head, error=str(error)))
            continue
        about = " ".join(inspect.cleandoc(stage.__doc__ or "").partition("\n\n")[0].split())
        fields = sorted(stage.needs), sorted(stage.provides), list(stage.outputs)
        listings.append(Listing(*head, about, *fields, options))
    return listings
