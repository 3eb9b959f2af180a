"""One large file over HTTP, from a server that may be busy or may drop the connection."""

import time
from pathlib import Path

import httpx

from pinproof.errors import CannotVerify
from pinproof.system.progress import Ticker, say

PAUSES = (2.0, 8.0, 30.0, 60.0)  # seconds before each further attempt
_LONGEST_PAUSE = 120


class Unreachable(CannotVerify):
    """No connection could be made, so nothing is known of the file."""


def download(url: str, target: Path) -> bool:
    """False if the server says that there is no such file."""
    version = ""  # the ETag of what `target` holds the start of
    for attempt, pause in enumerate([*PAUSES, None]):
        have = target.stat().st_size if version and target.exists() else 0
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-", "If-Range": version} if have else {})
        timeout, asked = httpx.Timeout(60, connect=15), ""
        try:
            with httpx.stream("GET", url, headers=headers, follow_redirects=True, timeout=timeout) as response:
                if response.status_code == 404:
                    return False
                if response.is_success:
                    version = response.headers.get("ETag", "")
                    _save(url, response, target)
                    return True
                cause, asked = f"HTTP {response.status_code}", response.headers.get("Retry-After", "")
                if not (response.status_code == 429 or response.is_server_error):
                    break
        except httpx.HTTPError as error:
            cause = (str(error) or type(error).__name__).splitlines()[0]
            # A host with no network should learn that at once.
            if not attempt and isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
                raise Unreachable(f"{url} cannot be reached ({cause})") from None
            if not isinstance(error, httpx.TransportError):
                break
        if pause is not None:
            seconds = min(int(asked), _LONGEST_PAUSE) if asked.isdecimal() else pause
            say(f"the download of {url} failed ({cause}); trying again in {seconds:g} s")
            time.sleep(seconds)
    raise CannotVerify(f"the download of {url} failed: {cause}")


def _save(url: str, response: httpx.Response, target: Path) -> None:
    mode = "ab" if response.status_code == httpx.codes.PARTIAL_CONTENT else "wb"
    with Ticker(f"downloading {url}", interval=3) as ticker, target.open(mode) as stream:
        total = (stream.tell() + int(response.headers.get("Content-Length", 0))) >> 20
        for chunk in response.iter_bytes():
            stream.write(chunk)
            ticker.update(f"{stream.tell() >> 20} of {total or '?'} MB", stream.tell() >> 20, total)
