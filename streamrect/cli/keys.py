"""`streamrect keys`: key pairs for publishing beyond this machine."""

from pathlib import Path
from typing import Annotated

from typer import Argument


def keys(
    names: Annotated[
        list[Path], Argument(metavar="NAME", help="Such as keys/publisher or keys/recognizer.")
    ],
) -> None:
    """Make key pairs, NAME.key and NAME.key_secret, for a publisher and its subscribers."""
    from streamrect.publishing.keys import create_keys, key_files

    create_keys(*names)
    for public, secret in dict.fromkeys(map(key_files, names)):
        print(f"{public}: public, for the other end\n{secret}: secret, stays here")
