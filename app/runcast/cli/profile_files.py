"""Reads a job profile for `runcast profile` and `runcast simulate`."""

import json
import sys
from pathlib import Path
from typing import Any

from runcast.common.errors import Invalid


def read_profile(file: Path) -> dict[str, Any]:
    """A `profile`, with its `config` if the file has one, as `runcast profile --json` prints. `-` is standard input."""
    try:
        document = json.loads(sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{file} is not a profile in JSON ({error}). For a job's log, use `runcast import`.") from None
    if not isinstance(document, dict) or not isinstance(document.get("config", {}), dict):
        raise Invalid(f"{file} is not a profile: it should hold a JSON object with `slots` and `stages`.")
    return document if "profile" in document else {"profile": document}
