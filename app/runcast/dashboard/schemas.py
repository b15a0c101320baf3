"""JSON Schemas as a reader wants them: flat lists of fields, and an example to start from."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

Schema = Mapping[str, Any]

_MAX_DEPTH = 3
_BLANKS: dict[str, Any] = {"string": "", "boolean": True, "integer": 1, "number": 1}


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    required: bool
    default: str | None
    description: str


@dataclass(frozen=True)
class Schemas:
    named: Mapping[str, Schema]

    def field(self, name: str, schema: Schema, required: bool) -> Field:
        default = None if schema.get("default") is None else json.dumps(schema["default"])
        return Field(name, self._type(schema), required, default, schema.get("description", ""))

    def fields(self, schema: Schema, prefix: str = "", depth: int = 1) -> list[Field]:
        """Nested ones follow their parent, as `options[].cost`."""
        schema = self._choices(schema)[0]
        if "items" in schema:
            return self.fields(schema["items"], f"{prefix}[]", depth)
        found = []
        for key, inner in schema.get("properties", {}).items():
            name = f"{prefix}.{key}".lstrip(".")
            found.append(self.field(name, inner, key in schema.get("required", ())))
            found += self.fields(inner, name, depth + 1) if depth < _MAX_DEPTH else []
        return found

    def example(self, schema: Schema) -> Any:
        """The schema's own or else a skeleton of what is required."""
        schema = {**self._choices(schema)[0], **schema}
        if stated := schema.get("examples") or schema.get("enum"):
            return stated[0]
        if "items" in schema:
            return [self.example(schema["items"])]
        return _BLANKS.get(str(schema.get("type")), self._skeleton(schema))

    def _skeleton(self, schema: Schema) -> dict[str, Any]:
        required = schema.get("required", ())
        properties = schema.get("properties", {}).items()
        return {key: self.example(inner) for key, inner in properties if key in required or "examples" in inner}

    def _choices(self, schema: Schema) -> list[Schema]:
        if "$ref" in schema:
            return self._choices(self.named[schema["$ref"].rpartition("/")[2]])
        if "anyOf" in schema:
            return [choice for each in schema["anyOf"] if each.get("type") != "null" for choice in self._choices(each)]
        return [schema]

    def _type(self, schema: Schema) -> str:
        names: list[str] = []
        for choice in self._choices(schema):
            if "enum" in choice:
                names += map(json.dumps, choice["enum"])
            elif "items" in choice:
                names.append(f"list of {self._type(choice['items'])}")
            else:
                kind = choice.get("format") or choice.get("type", "any")
                names += kind if isinstance(kind, list) else [kind]
        return " | ".join(dict.fromkeys(names))
