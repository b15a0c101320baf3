"""The user's command, with a place for each dimension's value."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from runcast.common.errors import Invalid, quote
from runcast.modeling.dimensions import Value, plain

_ASSIGNMENT = re.compile(r"[A-Za-z][\w.-]*=")
# `${HOME}` and `{print $1}` are the command's own. `{{name}}` stands for a literal `{name}`.
_PLACE = re.compile(r"\{(\{[A-Za-z][\w.-]*\})\}|(\$?)\{([A-Za-z][\w.-]*)\}")


def split_arguments(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """The leading DIMENSION=CHOICES, and the command that follows them."""
    start = next((at for at, argument in enumerate(arguments) if not _ASSIGNMENT.match(argument)), None)
    if start is None:
        raise Invalid("There is no command to run. Put it last, after --: threads=1,2 -- zstd -T{threads} big.tar")
    return list(arguments[:start]), list(arguments[start:])


@dataclass(frozen=True)
class Template:
    words: Sequence[str]
    # Each dimension's choices, as typed.
    typed: Mapping[str, str]

    def check(self, varying: Iterable[str]) -> None:
        """A misspelt or forgotten place would file the same work under different configurations."""
        places = [match for word in self.words for match in _PLACE.finditer(word) if match[3]]
        if unknown := [match[3] for match in places if match[3] not in self.typed and not match[2]]:
            name = unknown[0]
            raise Invalid(
                f"The command has {{{name}}}, but no {name}=... is given. For the braces, write {{{{{name}}}}}."
            )
        if unused := [name for name in varying if name not in {match[3] for match in places if not match[2]}]:
            raise Invalid(f"{quote(unused[0])} varies, but the command does not use it. Put {{{unused[0]}}} in it.")

    def fill(self, config: Mapping[str, Value]) -> list[str]:
        """A value stays within its argument, whatever characters it has."""

        def replace(match: re.Match[str]) -> str:
            return match[1] or (match[0] if match[2] else self._spell(match[3], config[match[3]]))

        return [_PLACE.sub(replace, word) for word in self.words]

    def as_typed(self, config: Mapping[str, Value]) -> dict[str, str]:
        """For the service, which knows whether 3.10 is a number or a label even if that had to be guessed here."""
        return {name: self._spell(name, value) for name, value in config.items()}

    def _spell(self, name: str, value: Value) -> str:
        """As it was typed, so that 3.10 and 08 survive, but 1e6 written out."""
        typed = (text for text in self.typed.get(name, "").split(",") if re.fullmatch(r"-?\d+(\.\d+)?", text))
        return next((text for text in typed if float(text) == value), str(plain(value)))
