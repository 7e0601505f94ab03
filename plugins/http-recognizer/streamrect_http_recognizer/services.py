"""One picture to CompreFace or Frigate, and its answer."""

import os
import re
from typing import Annotated, Literal

import cv2
import msgspec
import urllib3
from msgspec import Meta, Struct

from streamrect import Options, Shot, StreamrectError, encode_image

_MOST_REPLY_BYTES = 1 << 20
_MARGIN_PX = 48


class ServiceOptions(Options, frozen=True, kw_only=True):
    service: Literal["compreface", "frigate"] = "compreface"
    """Whose API to speak."""
    url: str | None = None
    """Of the server, without a login. By default the service's usual port on this machine."""
    key_env: str | None = None
    """The environment variable that holds CompreFace's API key, or Frigate's token."""
    picture: Literal["aligned", "frontal"] = "aligned"
    """Deep recognizers do a little better on the untouched face."""
    min_score: Annotated[float, Meta(ge=0, le=1)] = 0.9
    """Under this, the service's best guess is no name."""
    timeout_s: Annotated[float, Meta(gt=0, le=60)] = 5.0
    """For each try."""
    retries: Annotated[int, Meta(ge=0, le=5)] = 2
    """After a time-out, a lost connection, or the statuses 429, 500, 502, 503 and 504."""

    def __post_init__(self) -> None:
        if self.url and not re.fullmatch(r"https?://[^@?#\s]+", self.url):
            raise ValueError("url is http://HOST:PORT or the like, with no login in it")

    @property
    def base_url(self) -> str:
        port = 8000 if self.service == "compreface" else 5000
        return (self.url or f"http://127.0.0.1:{port}").rstrip("/")


class Unanswered(StreamrectError):  # noqa: N818
    """It may answer later."""


class _Subject(Struct):
    subject: str
    similarity: float


class _Result(Struct):
    subjects: list[_Subject] = []


class _Reply(Struct):
    """CompreFace's has `result`, or `code`. Frigate's has `success`."""

    result: list[_Result] | None = None
    code: int | None = None
    success: bool | None = None
    face_name: str | None = None
    score: float | None = None
    message: str = ""


class Service:
    def __init__(self, options: ServiceOptions) -> None:
        self._options = options
        key = os.environ[options.key_env].strip() if options.key_env else ""
        if options.service == "compreface":
            path = "api/v1/recognition/recognize?limit=1&prediction_count=1&detect_faces=false"
            headers = {"x-api-key": key}
        else:
            path, headers = "api/faces/recognize", {"Authorization": f"Bearer {key}"} if key else {}
        self._url = f"{options.base_url}/{path}"
        retries = urllib3.Retry(
            options.retries,
            allowed_methods=None,
            status_forcelist=(429, 500, 502, 503, 504),
            backoff_factor=0.25,
            respect_retry_after_header=False,
        )
        timeout = urllib3.Timeout(total=options.timeout_s)
        self._pool = urllib3.PoolManager(headers=headers, retries=retries, timeout=timeout)

    def ask(self, shot: Shot) -> tuple[str | None, float | None]:
        """The name if there is one, and the score of the service's best guess."""
        status, body = self._post(shot)
        where = f"{self._options.service} at {self._options.base_url}"
        if status in (401, 403, 404) or 300 <= status < 400:
            raise StreamrectError(f"{where} answers {status}; check its `url` and `key_env`")
        try:
            reply = msgspec.json.decode(body, type=_Reply)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise Unanswered(f"{where} answers {status}, and not as its API says") from None
        if status == 400 and reply.message.startswith("No face"):
            return None, None
        if status != 200 or (reply.result is None and reply.success is None):
            raise StreamrectError(f"{where} answers {status}: {reply.message[:200]!r}")
        guesses = [(s.similarity, s.subject) for face in reply.result or () for s in face.subjects]
        score, name = max(guesses) if guesses else (reply.score, reply.face_name)
        unknown = self._options.service == "frigate" and name == "unknown"
        return None if unknown or (score or 0) < self._options.min_score else name, score

    def _post(self, shot: Shot) -> tuple[int, bytes]:
        rgb = getattr(shot, self._options.picture)
        if self._options.service == "frigate":  # It looks for the face again.
            rgb = cv2.copyMakeBorder(rgb, *(_MARGIN_PX,) * 4, cv2.BORDER_REPLICATE)
        fields = {"file": ("face.png", encode_image(rgb, ".png"), "image/png")}
        try:
            # A redirect would take the face and the key somewhere else.
            response = self._pool.request(
                "POST", self._url, fields=fields, redirect=False, preload_content=False
            )
            with response:
                return response.status, response.read(_MOST_REPLY_BYTES)
        except urllib3.exceptions.HTTPError as error:
            cause = type(getattr(error, "reason", error)).__name__
            raise Unanswered(f"no answer from {self._options.base_url} ({cause})") from None
