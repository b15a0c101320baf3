"""The sentences that go with an answer, worded once for the API, the command line and the dashboard."""

from collections.abc import Sequence

from runcast.notation.durations import format_duration
from runcast.notation.phrases import count, level, percent
from runcast.planning.answers import Omitted, Option, Risk
from runcast.planning.questions import Question, SuggestQuestion

RISKS: dict[Risk, str] = {
    "failed_before": "has only failed or timed out so far, at this input or a smaller one",
    "low_memory": "has no more memory than a run that ran out of it",
    "cache_overflow": "has too little memory for the data that the job caches",
    "more_spill": "has less memory for each task, in a job that already spills to disk",
}


def on_best(option: Option) -> list[str]:
    sentences = [f"The best option {RISKS[risk]}." for risk in option.risks]
    if option.extrapolated:
        outside = f"outside what was measured in {', '.join(option.extrapolated)}"
        outside += f", by a factor of {option.extrapolation_factor:.3g}" * (option.extrapolation_factor >= 1.05)
        sentences.insert(0, f"The best option is extrapolated: {outside}. Measure a run there to be sure.")
    return sentences


def on_risky(points: Sequence[Option]) -> list[str]:
    found = {risk for point in points for risk in point.risks}
    return [
        f"{risk.replace('_', ' ').capitalize()}: a configuration so marked {reason}."
        for risk, reason in RISKS.items()
        if risk in found
    ]


def on_unused_prices(listed_types: str | None) -> list[str]:
    if listed_types is None:
        return []
    return [f"The catalogue's price was used for {listed_types}, in place of the node, core and memory prices given."]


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


def on_omitted(left_out: Omitted, price_gap: str | None, risks: Sequence[Risk] = ()) -> list[str]:
    sentences = []
    if left_out.failed:
        sentences.append(
            f"Left out {count(left_out.failed, 'configuration')} that only failed or timed out, at that input or "
            "a smaller one. Keep them with `_include_failed`."
        )
    if left_out.risky:
        reasons = ", or ".join(RISKS[risk] for risk in risks)
        sentences.append(
            f"Left out {count(left_out.risky, 'configuration')} with a memory risk: each {reasons}. "
            "Keep them with `_include_risky`."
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
