"""The sentences that go with an answer, worded once for the API, the command line and the dashboard."""

from app.durations import format_duration
from app.planning.answers import Omitted, Option, Risk
from app.planning.questions import Question

_RISKS: dict[Risk, str] = {
    "failed_before": "has only failed or timed out so far, at this input or a smaller one",
    "low_memory": "has no more memory than a run that ran out of it",
}


def on_best(option: Option) -> list[str]:
    sentences = [f"The best option {_RISKS[risk]}." for risk in option.risks]
    if option.extrapolated:
        outside = f"outside what was measured in {', '.join(option.extrapolated)}"
        sentences.insert(0, f"The best option is extrapolated: {outside}. Measure a run there to be sure.")
    return sentences


def on_nothing_qualifying(nearest: Option | None, question: Question) -> str:
    if nearest is None:
        return "No configuration qualifies: all were left out. Widen the search."
    misses = {}
    chance = nearest.deadline_probability
    if question.deadline_s and question.objective != "closest" and chance is not None and chance < question.confidence:
        misses["ease the deadline"] = (
            f"typically takes {format_duration(nearest.runtime_s)} and ends within "
            f"{format_duration(question.deadline_s)} with a chance of {int(chance * 100)}%, "
            f"short of {question.confidence * 100:.10g}%"
        )
    if question.budget is not None and nearest.cost is not None and nearest.cost > question.budget:
        misses["raise the budget"] = f"costs {nearest.cost:.4g}, over the budget of {question.budget:g}"
    how = f" The nearest {', and '.join(misses.values())}." if misses else ""
    return f"No configuration qualifies.{how} {', or '.join(['Widen the search', *misses])}."


def on_omitted(left_out: Omitted, price_gap: str | None) -> list[str]:
    sentences = []
    if left_out.failed:
        sentences.append(
            f"Left out {_configurations(left_out.failed)} that only failed or timed out, at that input or a smaller "
            "one. Ask to include failed configurations to keep them."
        )
    if left_out.unanswered:
        sentences.append(f"Left out {_configurations(left_out.unanswered)} for which the model has no runtime.")
    return [*sentences, price_gap] if price_gap else sentences


def _configurations(count: int) -> str:
    return f"{count:,} configuration{'' if count == 1 else 's'}"
