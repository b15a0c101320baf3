"""On the Scout measurements: are recommendations cheap and in time, and do suggested runs teach more than random?"""

import numpy as np

from benchmarks.scout import Job, load_jobs, recommendations, suggestions
from benchmarks.support import print_table

RECOMMENDATION_SEEDS = range(100)
SUGGESTION_SEEDS = range(25)


def main() -> None:
    jobs = list(load_jobs())
    report_recommendations(jobs, RECOMMENDATION_SEEDS)
    report_suggestions(jobs, SUGGESTION_SEEDS)


def report_recommendations(jobs: list[Job], seeds: range) -> None:
    cases = {job.name: [case for seed in seeds for case in recommendations.cases(job, seed, "gp")] for job in jobs}
    cases["all"] = [case for each in cases.values() for case in each]
    print_table(
        f"Recommendations from {recommendations.TRAINING_RUNS} random runs",
        ["job", "cases", "answered", "deadline met", "median cost above the cheapest"],
        ([name, *recommendations.summary(each)] for name, each in cases.items()),
    )


def report_suggestions(jobs: list[Job], seeds: range) -> None:
    trials = [suggestions.trial(job, seed) for job in jobs for seed in seeds]
    yardstick = np.array([trial["12 random"][0] for trial in trials])
    rows = []
    for way in trials[0]:
        errors, costs = np.array([trial[way] for trial in trials]).T
        gaps = 100 * (errors - yardstick)
        gap = f"{gaps.mean():+.1f} ± {gaps.std(ddof=1) / np.sqrt(len(gaps)):.1f}" if gaps.any() else ""
        rows.append([way, f"{errors.mean():.1%}", gap, f"{np.median(errors):.1%}", f"${costs.mean():.2f}"])
    header = ["runs measured", "mean error", "points from 12 random", "median trial", "cost of measuring"]
    print_table("Error on hidden runs", header, rows)


if __name__ == "__main__":
    main()
