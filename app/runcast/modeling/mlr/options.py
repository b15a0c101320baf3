"""What a user can ask of `mlr`."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from runcast.modeling.kinds import KindOptions
from runcast.modeling.mlr.terms import Term

Criterion = Literal["aic", "bic"]
Response = Literal["linear", "log"]
WrittenTerm = Annotated[str, Field(max_length=200), AfterValidator(lambda text: str(Term.parse(text)))]


class Options(KindOptions):
    published: bool = Field(False, description="Follow the thesis to the letter.")
    criterion: Criterion = Field("aic", description="What the stepwise search minimises.")
    terms: list[WrittenTerm] | None = Field(
        None, min_length=1, max_length=64, description="Fit these terms, such as '1/vms', and search for none."
    )
    response: Literal["auto"] | Response = Field(
        "auto", description="Fit runtime or its logarithm. `auto` goes by held-out error, or is linear if published."
    )
