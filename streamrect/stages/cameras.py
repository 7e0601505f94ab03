"""The `source` stage's cameras: their settings, and from those, their addresses."""

import os
import re
from typing import Annotated

from msgspec import Meta

from streamrect.credentials import is_url, split_login, with_login
from streamrect.errors import UsageError
from streamrect.media.address import Address, Transport, check_address, check_login
from streamrect.stage import Options


class Access(Options, frozen=True, kw_only=True):
    """How to reach a camera. What a camera leaves unset, it takes from its stage."""

    user_env: str | None = None
    """The environment variable that holds the user's name."""
    password_env: str | None = None
    """The environment variable that holds the password."""
    transport: Transport | None = None
    """For RTSP. The default is TCP, which loses nothing."""
    timeout_s: Annotated[float, Meta(gt=0, le=3600)] | None = None
    """How long a camera may be silent before it is opened anew. The default is 5."""
    verify_tls: bool | None = None
    """False accepts any certificate. To trust a camera's own instead, name it in SSL_CERT_FILE."""
    ffmpeg: dict[str, str | int | float] | None = None
    """Options for FFmpeg's demuxer, such as a device's `video_size` and `framerate`."""


class CameraOptions(Access, frozen=True, kw_only=True):
    url: str
    """A URL or a device."""


def merged(stage: Access, camera: Access | None) -> Access:
    own = {name: getattr(camera, name, None) for name in Access.__struct_fields__}
    return Access(**{k: getattr(stage, k) if value is None else value for k, value in own.items()})


def logged_in(url: str, access: Access, owner: str) -> str:
    """The checked URL with its login. What the URL itself gives comes before the environment."""
    check_address(url, owner)
    if not is_url(url):
        return url
    bare, user, password = split_login(url)
    user = user or _from_environment(access.user_env, "user_env", owner)
    password = password or _from_environment(access.password_env, "password_env", owner)
    if password and not user:
        raise UsageError(f"{owner} has a password and no user; set user_env")
    url = with_login(bare, user, password)
    check_login(url, owner)
    return url


def address(url: str, access: Access) -> Address:
    return Address(
        url,
        timeout_s=access.timeout_s or Address.timeout_s,
        transport=access.transport or Address.transport,
        verify_tls=access.verify_tls is not False,
        options={name: str(value) for name, value in (access.ffmpeg or {}).items()},
    )


def _from_environment(variable: str | None, option: str, owner: str) -> str:
    if variable is None:
        return ""
    if variable not in os.environ:
        # What does not look like a variable's name may be the password itself.
        named = (
            variable
            if re.fullmatch(r"[A-Z][A-Z\d]*(_[A-Z\d]+)+|PASS(WORD)?", variable)
            else "that it names"
        )
        raise UsageError(f"{owner} takes {option} from the variable {named}, which is not set")
    return os.environ[variable]
