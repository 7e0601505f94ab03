"""Downloads one file from a web server, through the proxy that the environment names."""

import bz2
from http.client import HTTPException
from urllib.request import urlopen

from rich.console import Console
from rich.progress import wrap_file

_TIMEOUT_S = 15


class DownloadError(Exception):
    pass


def download(url: str) -> bytes:
    """The file's content, unpacked if its name ends in `.bz2`. Shows a progress bar."""
    title, console = f"Fetching {url.rpartition('/')[2]}", Console(stderr=True)
    try:
        with (
            urlopen(url, timeout=_TIMEOUT_S) as response,
            wrap_file(response, response.length or 0, description=title, console=console) as file,
        ):
            return bz2.open(file).read() if url.endswith(".bz2") else file.read()
    except (OSError, HTTPException, EOFError) as error:
        raise DownloadError(getattr(error, "reason", error)) from None
