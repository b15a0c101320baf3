"""The sentences that go with an answer, worded once for the API, the command line and the dashboard."""

from runcast.notation.durations import format_duration
from runcast.notation.phrases import count, level, percent
from runcast.planning.answers import Omitted, Option, Risk
from runcast.planning.questions import Question, SuggestQuestion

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
            f"{format_duration(question.deadline_s)} with a chance of {percent(chance)}, "
            f"{'just ' * (percent(chance) == percent(question.confidence))}short of {level(question.confidence)}"
        )
    if question.budget is not None and nearest.cost is not None and nearest.cost > question.budget:
        misses["raise the budget"] = f"costs {nearest.cost:.4g}, over the budget of {question.budget:g}"
    how = f" The nearest {', and '.join(misses.values())}." if misses else ""
    return f"No configuration qualifies.{how} {', or '.join(['Widen the search', *misses])}."


def on_omitted(left_out: Omitted, price_gap: str | None) -> list[str]:
    sentences = []
    if left_out.failed:
        sentences.append(
            f"Left out {count(left_out.failed, 'configuration')} that only failed or timed out, at that input or "
            "a smaller one. Ask to include failed configurations to keep them."
        )
    if left_out.unanswered:
        sentences.append(f"Left out {count(left_out.unanswered, 'configuration')} for which the model has no runtime.")
    return [*sentences, price_gap] if price_gap else sentences


def on_suggestions(question: SuggestQuestion, found: int, has_runs: bool, all_tried: bool) -> list[str]:
    if not has_runs:
        unpriced = " What it costs is unknown, so the budget applies only once its first run is in."
        return [f"With no successful run yet, this is a starting design.{unpriced * (question.budget is not None)}"]
    sentences = ["Every configuration has been tried, so these are repeats."] if all_tried else []
    if found < question.count and question.budget is not None:
        sentences.append(f"The budget and the space allow {count(found, 'run')} of the {question.count} asked for.")
    return sentences
