"""The commands' one way to the service. Every failure comes out as a `RuncastError`."""

import json
import re
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, Self
from urllib.parse import quote as percent_encode

from runcast.common.errors import Invalid, RuncastError, Unavailable, quote

if TYPE_CHECKING:
    import httpx

_CONNECT_TIMEOUT_S = 5
_ANSWER_TIMEOUT_S = 600
_CHUNK_BYTES = 1 << 16
_LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")


class Refused(RuncastError):
    """The service answered with a problem document, which is in `members["problem"]`."""


def workload_path(name: str, *rest: object) -> str:
    if not name or "/" in name or name in (".", ".."):
        raise Invalid(f"{quote(name)} cannot be a workload's name.")
    return "/".join(["/v1/workloads", percent_encode(name), *map(str, rest)])


def given(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out what the user left out, so that the service's defaults apply."""
    return {name: value for name, value in fields.items() if value is not None}


class Client:
    def __init__(self, url: str, key: str | None = None, timeout_s: float = _ANSWER_TIMEOUT_S) -> None:
        import httpx

        address = _address(url)
        self.url = str(address.copy_with(userinfo=b""))
        self._http = httpx.Client(
            base_url=address,
            headers=_authorization(key),
            timeout=httpx.Timeout(timeout_s, connect=min(timeout_s, _CONNECT_TIMEOUT_S)),
            # Loading certificates is slow, and plain HTTP has no use for them.
            verify=address.scheme == "https",
            # A proxy from the environment cannot reach this machine's loopback.
            trust_env=address.host not in _LOOPBACK_HOSTS,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def get(self, path: str, query: Mapping[str, Any] | None = None) -> Any:
        return self._request("GET", path, query)

    def list(self, path: str) -> list[Any]:
        """The items of every page."""
        page = self.get(path)
        items = list(page["items"])
        while page["next"] is not None:
            page = self.get(path, {"cursor": page["next"]})
            items += page["items"]
        return items

    def send(self, method: str, path: str, body: Any = None, query: Mapping[str, Any] | None = None) -> Any:
        # Python's own encoder lets NaN through, for the service to refuse by the field's name.
        content = None if body is None else json.dumps(body)
        return self._request(method, path, query, content=content, headers={"Content-Type": "application/json"})

    def upload(self, path: str, file: BinaryIO, query: Mapping[str, Any] | None = None) -> Any:
        # Told to close, a service that refuses a large file early does not wait for the rest of it.
        headers = {"Content-Type": "application/octet-stream", "Connection": "close"}
        # A pipe has no length to declare.
        content = file if file.seekable() else iter(partial(file.read, _CHUNK_BYTES), b"")
        return self._request("POST", path, query, content=content, headers=headers)

    def _request(self, method: str, path: str, query: Mapping[str, Any] | None, **request: Any) -> Any:
        import h11
        import httpx

        try:
            response = self._http.request(method, path, params=given(query or {}), **request)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            remedy = "Start it with `runcast serve`, or set RUNCAST_URL or --url."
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
            hint = " Give the key in RUNCAST_API_KEY or --key." if response.status_code == 401 else ""
            raise Refused(f"{document['detail']}{hint}", problem=document)
        answer = f"{response.status_code} {response.reason_phrase}"
        raise Unavailable(f"{self.url} answered {answer}, but not as Runcast does. Check RUNCAST_URL or --url.")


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
