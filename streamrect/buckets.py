"""S3-compatible storage, through fsspec. The login and endpoint are in AWS's own settings."""

import hashlib
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from streamrect.errors import StreamrectError, UsageError
from streamrect.run_folder import MARKER

SCHEME = "s3://"


def is_bucket(text: str) -> bool:
    return text.startswith(SCHEME)


@contextmanager
def storage(url: str) -> Iterator[Any]:
    """Whatever goes wrong in it is told in one line."""
    if "@" in url.removeprefix(SCHEME).partition("/")[0]:
        raise UsageError("an s3:// URL takes no login; set AWS_ACCESS_KEY_ID and its like")
    try:
        import s3fs
        from botocore.exceptions import BotoCoreError, ClientError
    except ImportError:
        raise UsageError("s3:// needs the `ray` extra: pip install '.[ray]' in a clone") from None
    try:
        yield s3fs.S3FileSystem(use_listings_cache=False, default_block_size=8 << 20)
    except (OSError, BotoCoreError, ClientError) as error:
        raise StreamrectError(f"{url}: {error}") from None


def list_bucket(url: str) -> list[str]:
    """The URL of each object at or under one, in order of name."""
    with storage(url) as bucket:
        return [SCHEME + key for key in sorted(bucket.find(url))]


@contextmanager
def staged(url: str, resuming: bool, stopped: Callable[[], bool]) -> Iterator[Path]:
    """A bucket cannot be appended to, so a run's files gather in a folder that is named for it.

    If the run fails or is stopped, they stay there for `--resume`.
    """
    folder = Path("runs", "for-" + hashlib.sha256(url.encode()).hexdigest()[:16])
    if list_bucket(url) and not (resuming and (folder / MARKER).exists()):
        raise UsageError(
            f"{url} is not empty, and nothing in a bucket is replaced; name another, or "
            "--resume an unfinished run from the folder where it was started"
        )
    yield folder
    if not stopped():
        commit(folder, url)
        shutil.rmtree(folder)


def commit(folder: Path, out: str) -> None:
    """Copy a folder's files to a bucket or another folder. Each appears whole, and at once."""
    # The records last, so that they name no shot that is not there yet.
    files = sorted(
        (p for p in folder.rglob("*") if p.is_file()), key=lambda p: p.suffix == ".jsonl"
    )
    names = [path.relative_to(folder).as_posix() for path in files]
    if is_bucket(out):
        with storage(out) as bucket:
            for part in (slice(-1), slice(-1, None)):
                if files[part]:
                    bucket.put([*map(str, files[part])], [f"{out}/{name}" for name in names[part]])
        return
    for path, name in zip(files, names, strict=True):
        (target := Path(out, name)).parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{secrets.token_hex(4)}.part")
        shutil.copyfile(path, partial)
        partial.replace(target)
