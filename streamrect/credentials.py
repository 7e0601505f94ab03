"""Finding the credentials in a URL, and keeping them out of all that is shown or stored."""

import re
from base64 import b64encode
from collections.abc import Iterable
from urllib.parse import quote, unquote

_MASK = "***"
# Up to the last `@`, since people type passwords with `#`, `/` and `@` as they are.
_URL = re.compile(r"([a-z][a-z0-9+.-]*://)(?:(.*)@)?(.*)", re.IGNORECASE | re.DOTALL)
# A path keeps one slash of the two, and so does a slip of the hand.
_LOGIN_IN_TEXT = re.compile(r"(://|(?:rtsps?|https?):/{0,2}).*@", re.IGNORECASE)
# Many cameras take their login in the query, and some in the path.
_PARAMETER = re.compile(
    r"((?:user|username|usr|pass|passwd|password|pwd|pas|pw|psw|token|auth|key|secret|sig|signature"
    r"|credential)=)((?:(?!_(?:channel|stream)=)[^&;\s])+)",
    re.IGNORECASE,
)


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def split_login(url: str) -> tuple[str, str, str]:
    """The URL without its login, then the user and the password, decoded."""
    if not (match := _URL.match(url)):
        return url, "", ""
    scheme, login, rest = match.groups("")
    user, _, password = login.partition(":")
    return scheme.lower() + rest, unquote(user), unquote(password)


def with_login(url: str, user: str, password: str) -> str:
    """Put a login into a URL that has none."""
    login = f"{_encoded(user)}:{_encoded(password)}@" if user or password else ""
    return url.replace("://", f"://{login}", 1)


def public_name(url: str) -> str:
    return _PARAMETER.sub(rf"\1{_MASK}", split_login(url)[0])


def redact(text: str, urls: Iterable[str] = ()) -> str:
    """Mask whatever looks like a URL's credentials, and those of `urls` wherever they stand."""
    for secret in sorted({s for url in urls for s in _secrets(url)}, key=len, reverse=True):
        text = text.replace(secret, _MASK)
    if ":/" not in text and not _LOGIN_IN_TEXT.search(text):
        return text
    return _PARAMETER.sub(rf"\1{_MASK}", _LOGIN_IN_TEXT.sub(rf"\1{_MASK}@", text))


def _secrets(url: str) -> set[str]:
    """Each as typed, as a URL holds it, and as basic login sends it."""
    bare, user, password = split_login(url)
    values = {unquote(value) for _, value in _PARAMETER.findall(bare)}
    if password:
        values |= {password, b64encode(f"{user}:{password}".encode()).decode()}
    return {form for value in values for form in (value, _encoded(value), quote(value, safe=""))}


def _encoded(text: str) -> str:
    return quote(text, safe="!$&'()*,;=")
