"""What Home Assistant needs to show one source as a device."""

from collections.abc import Iterator
from typing import Any


def entities(
    prefix: str, slug: str, name: str, pictures: bool
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each one's topic under the discovery prefix, and its config."""
    node, topic = f"{prefix.replace('/', '_')}_{slug}", f"{prefix}/{slug}"
    count = {"state_topic": f"{topic}/faces"}
    own: dict[tuple[str, str], dict[str, Any]] = {
        ("sensor", "faces"): count | {"name": "Faces", "state_class": "measurement"},
        ("binary_sensor", "occupancy"): count
        | {
            "name": "Occupancy",
            "device_class": "occupancy",
            "value_template": "{{ 'ON' if value | int > 0 else 'OFF' }}",
        },
    }
    if pictures:
        own["image", "face"] = {
            "name": "Latest face",
            "image_topic": f"{topic}/shot",
            "content_type": "image/jpeg",
        }
    for (component, entity), config in own.items():
        shared = {
            "unique_id": f"{node}_{entity}",
            "availability": [{"topic": f"{prefix}/status"}, {"topic": f"{topic}/status"}],
            "availability_mode": "all",
            "device": {"identifiers": [node], "name": name, "manufacturer": "streamrect"},
        }
        yield f"{component}/{node}/{entity}/config", config | shared
