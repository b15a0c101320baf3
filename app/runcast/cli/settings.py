"""The operator's settings, for the commands that open the database."""

from pydantic import ValidationError

from runcast.common.errors import Invalid
from runcast.process.settings import Settings


def checked_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        problems = (f"RUNCAST_{str(problem['loc'][0]).upper()}: {problem['msg']}." for problem in error.errors())
        raise Invalid(" ".join(problems)) from None
