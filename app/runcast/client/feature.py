"""What the client's features are made of: a base for their methods, one for their answers, and their arguments."""

from collections.abc import Mapping
from datetime import datetime
from functools import cache
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, get_args, get_origin, get_type_hints
from urllib.parse import quote as percent_encode

from runcast.client.transport import Transport
from runcast.common.errors import Invalid, quote

Value = float | str
Config = Mapping[str, Value]


class Feature:
    http: Transport


class Answer(dict[str, Any]):
    """The service's JSON as it came, whose annotated fields are also typed attributes.

    Nothing is validated, so a field that a later service adds is kept, and an optional one that is absent is None.
    """

    # Hidden from type checkers, which would otherwise accept any misspelt field.
    if not TYPE_CHECKING:

        def __getattr__(self, name):
            annotation = _annotations(type(self)).get(name)
            if name not in self and NoneType not in get_args(annotation):
                raise AttributeError(f"{type(self).__name__} has no field {name!r}. It has: {', '.join(self)}.")
            self.__dict__[name] = value = _typed(self.get(name), annotation)
            return value


_annotations = cache(get_type_hints)


def _typed(value: Any, annotation: Any) -> Any:
    if value is None:
        return None
    if isinstance(annotation, UnionType):
        return _typed(value, get_args(annotation)[0])
    if get_origin(annotation) is list:
        return [_typed(item, get_args(annotation)[0]) for item in value]
    if annotation is datetime:
        return datetime.fromisoformat(value)
    return annotation(value) if isinstance(annotation, type) and issubclass(annotation, Answer) else value


def workload_path(name: str, *rest: object) -> str:
    if not name or "/" in name or name in (".", ".."):
        raise Invalid(f"{quote(name)} cannot be a workload's name.")
    return "/".join(["/v1/workloads", percent_encode(name), *map(str, rest)])


def merged(mapping: Mapping[str, Any] | None, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Dimensions that were given as a mapping, as keywords or both. A keyword wins, as in `dict`."""
    return {**({} if mapping is None else mapping), **keywords}
