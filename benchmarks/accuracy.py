"""How close predictions are, and how well intervals hold, on public measurements that training never saw."""

import numpy as np

from benchmarks.public.cases import SCENARIOS, Case, cases, rows, workloads
from benchmarks.public.constants import PARTS, leave_one_source_out, without
from benchmarks.public.peers import PEERS
from benchmarks.public.scores import error, overall, score, summary
from benchmarks.support import data_folder, print_table
from runcast.modeling.dataset import Dataset
from runcast.modeling.kinds import AUTO
from runcast.modeling.predictor import Predictor
from runcast.modeling.training import train


def main() -> None:
    every = list(cases())
    everywhere = [True] * len(every)
    auto, gp = np.array([_auto_and_gp(case) for case in every]).transpose(1, 0, 2)
    peers = [[error(case, predict(case)) for case in every] for predict in PEERS.values()]
    groups = {name: [case.scenario == name for case in every] for name in SCENARIOS} | {"all": everywhere}
    print_table(
        f"`auto` and the peers' errors, {len(every)} cases",
        ("scenario", "error", "coverage", "width", "killed", *PEERS),
        (
            [name, *summary(every, auto, among), *(f"{overall(every, errors, among):.1%}" for errors in peers)]
            for name, among in groups.items()
        ),
    )
    guessed, left_out = leave_one_source_out(every)
    variants = {"as shipped": gp, "chosen leaving the scored source out": left_out, "round guesses": guessed}
    variants |= {f"without {part}": without(every, part) for part in PARTS}
    print_table(
        "`gp` alone",
        ("variant", "error", "coverage", "width", "killed"),
        ([name, *summary(every, scores, everywhere)] for name, scores in variants.items()),
    )
    print_table(
        "The thesis's validation runs",
        ("workload", "error", "inside the 95% interval"),
        (_validate(name, dataset) for name, dataset in workloads("flink_lrz").items()),
    )


def _auto_and_gp(case: Case) -> list[tuple[float, ...]]:
    trained = train(case.shown, AUTO, {}, seed=0)
    documents = {each.document["kind"]: each.document for each in trained.candidates}
    served = trained.candidates[trained.best].document
    return [score(case, Predictor.open(each).model.forecast(case.asked)) for each in (served, documents["gp"])]


def _validate(name: str, dataset: Dataset) -> list[str]:
    trained = train(dataset, AUTO, {}, seed=0)
    later = rows(data_folder("flink_lrz") / "validation" / f"{name}.csv")
    # Wordcount's validation runs give no RAM.
    points = dataset.domain.encode([{each: float(row.get(each, 8)) for each in dataset.domain.names} for row in later])
    bounds = Predictor.open(trained.candidates[trained.best].document).model.forecast(points).bounds(0.95)
    measured_s = 60 * np.array([float(row["measured_min"]) for row in later])
    inside = (bounds.prediction_low_s <= measured_s) & (measured_s <= bounds.prediction_high_s)
    return [name, f"{np.abs(bounds.runtime_s / measured_s - 1).mean():.1%}", f"{inside.sum()} of {len(later)}"]


if __name__ == "__main__":
    main()
