"""The one way to the service. Every failure comes out as a `RuncastError`."""

import json
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO

from runcast.common import errors
from runcast.common.errors import Invalid, RuncastError, Unavailable, quote
from runcast.notation.remedies import for_client

# Importing httpx takes longer than all the rest, so it waits for the first client.
if TYPE_CHECKING:
    import httpx

DEFAULT_URL = "http://127.0.0.1:8000"

_CONNECT_TIMEOUT_S = 5
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.5, 30
_CHUNK_BYTES = 1 << 16
_LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
_ERRORS = {
    f"urn:runcast:{kind.code}": kind
    for kind in vars(errors).values()
    if isinstance(kind, type) and issubclass(kind, RuncastError)
}


def given(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out what the user left out, so that the service's defaults apply."""
    return {name: value for name, value in fields.items() if value is not None}


class Transport:
    def __init__(self, url: str, key: str | None, timeout_s: float, retries: int) -> None:
        import httpx

        address = _address(url)
        self.url = str(address.copy_with(userinfo=b""))
        self.timeout_s, self._retries = timeout_s, retries
        self._http = httpx.Client(
            base_url=address,
            headers=_authorization(key),
            # Loading certificates is slow, and plain HTTP has no use for them.
            verify=address.scheme == "https",
            # A proxy from the environment cannot reach this machine's loopback.
            trust_env=address.host not in _LOOPBACK_HOSTS,
        )

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, query: Mapping[str, Any] | None = None) -> Any:
        return self._retrying("GET", path, query)

    def items(self, path: str, query: Mapping[str, Any] | None = None) -> Iterator[Any]:
        """Those of every page."""
        page = self.get(path, query)
        yield from page["items"]
        while page["next"] is not None:
            page = self.get(path, {**(query or {}), "cursor": page["next"]})
            yield from page["items"]

    def send(
        self, method: str, path: str, body: Any = None, *, repeatable: bool = False, timeout_s: float | None = None
    ) -> Any:
        """`repeatable` says that it does no harm if the request arrives twice. `timeout_s` can only shorten ours."""
        # Python's own encoder lets NaN through, for the service to refuse by the field's name.
        content = None if body is None else json.dumps(body, default=_as_json)
        request = self._retrying if repeatable else self._request
        return request(method, path, None, timeout_s, content=content, headers={"Content-Type": "application/json"})

    def upload(self, path: str, file: BinaryIO, query: Mapping[str, Any] | None = None) -> Any:
        # Told to close, a service that refuses a large file early does not wait for the rest of it.
        headers = {"Content-Type": "application/octet-stream", "Connection": "close"}
        # A pipe has no length to declare, and httpx would declare too much for a file that is partly read.
        is_whole = file.seekable() and file.tell() == 0
        content = file if is_whole else iter(partial(file.read, _CHUNK_BYTES), b"")
        return self._request("POST", path, query, content=content, headers=headers)

    def _retrying(self, *arguments: Any, **request: Any) -> Any:
        for attempt in range(self._retries):
            with suppress(Unavailable):
                return self._request(*arguments, **request)
            time.sleep(min(_FIRST_PAUSE_S * 2**attempt, _LONGEST_PAUSE_S))
        return self._request(*arguments, **request)

    def _request(
        self, method: str, path: str, query: Mapping[str, Any] | None, timeout_s: float | None = None, **request: Any
    ) -> Any:
        import h11
        import httpx

        timeout_s = min(timeout_s or self.timeout_s, self.timeout_s)
        timeout = httpx.Timeout(timeout_s, connect=min(timeout_s, _CONNECT_TIMEOUT_S))
        try:
            response = self._http.request(method, path, params=given(query or {}), timeout=timeout, **request)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            remedy = "Start it with `runcast serve`, or set RUNCAST_URL to its address."
            raise Unavailable(f"Cannot reach the service at {self.url} ({error}). {remedy}") from error
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise Unavailable(f"The request to {self.url} failed: {error}") from error
        except h11.LocalProtocolError as error:
            raise Invalid("The file changed size while it was being sent. Try again once it is complete.") from error
        return None if response.status_code == httpx.codes.NO_CONTENT else self._read(response)

    def _read(self, response: "httpx.Response") -> Any:
        """A JSON document, or the bytes of a CSV file."""
        if response.is_success and response.headers.get("content-type", "").startswith("text/csv"):
            return response.content
        try:
            document = response.json()
        except ValueError:
            document = None
        if isinstance(document, dict) and response.is_success:
            return document
        if isinstance(document, dict) and {"type", "detail"} <= document.keys():
            raise _error(response.status_code, document)
        answer = f"{response.status_code} {response.reason_phrase}"
        raise Unavailable(f"{self.url} answered {answer}, but not as Runcast does. Check the address (RUNCAST_URL).")


def _error(status: int, problem: Mapping[str, Any]) -> RuncastError:
    """The service's own error again. A type that only a later service knows goes by its status."""
    by_status = next((kind for kind in _ERRORS.values() if kind.status == status), RuncastError)
    kind = Unavailable if status >= 500 else _ERRORS.get(str(problem["type"]), by_status)
    hint = " Give the key in RUNCAST_API_KEY." if status == 401 else ""
    error = kind(f"{problem['detail']}{hint}", **{name: item for name, item in problem.items() if name != "detail"})
    # A traceback speaks the client's words. `detail` keeps the service's, for a command to put into its own.
    error.args = (for_client(error.detail),)
    return error


def _as_json(value: Any) -> Any:
    if isinstance(value, datetime):
        # To Python a time without a zone is local; to the service it would be UTC.
        return (value if value.tzinfo else value.astimezone()).isoformat()
    if hasattr(value, "tolist"):
        # NumPy's and pandas' numbers and arrays.
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(value)
    raise Invalid(f"A {type(value).__name__} cannot be sent. Give a number or text.")


def _address(url: str) -> "httpx.URL":
    import httpx

    problem = Invalid(f"{quote(url)} is not the address of a service. Write it like http://127.0.0.1:8000.")
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL:
        raise problem from None
    if address.scheme not in ("http", "https") or not address.host or (address.port or 0) > 65535:
        raise problem
    return address


def _authorization(key: str | None) -> dict[str, str]:
    if not key:
        return {}
    # The HTTP library's own complaint would repeat the key.
    if not re.fullmatch(r"[!-~]+", key.strip()):
        raise Invalid("The API key has spaces or other characters that no key has. Copy it again.")
    return {"Authorization": f"Bearer {key.strip()}"}
