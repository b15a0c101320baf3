"""Recommendations and curves from a served model."""

from collections.abc import Mapping

from app.planning import curves, recommending
from app.planning.answers import Curve, Recommendation
from app.planning.questions import CurveQuestion, Question
from app.planning.scope import Facts, Scope
from app.services.facts import load_facts
from app.services.machines import MachineInfo
from app.services.memory import Served
from app.store.database import Database
from app.store.workloads import get_workload

Machines = Mapping[str, MachineInfo]

# Up to these, an answer takes a few milliseconds.
LIGHT_RUNS = 2000
LIGHT_CONFIGURATIONS = 2000


class NotLight(Exception):
    """The work was to be light and is not. Nothing has been done: ask again from where it can take its time."""


def recommend(
    db: Database, name: str, served: Served, machines: Machines, question: Question, light: bool = False
) -> Recommendation:
    scope = recommending.recommendation_scope(_facts(db, name, served, machines, light), question)
    _check_weight(scope, light)
    return recommending.recommend(served.predictor, served.version, scope, question)


def curve(
    db: Database, name: str, served: Served, machines: Machines, question: CurveQuestion, light: bool = False
) -> Curve:
    scope = curves.curve_scope(_facts(db, name, served, machines, light), question)
    _check_weight(scope, light)
    return curves.curve(served.predictor, served.version, scope, question)


def _facts(db: Database, name: str, served: Served, machines: Machines, light: bool) -> Facts:
    with db.read() as session:
        workload = get_workload(session, name)
        if light and workload.run_count > LIGHT_RUNS:
            raise NotLight
        return load_facts(session, workload, served.predictor.domain.dimensions, machines)


def _check_weight(scope: Scope, light: bool) -> None:
    if light and scope.space.count > LIGHT_CONFIGURATIONS:
        raise NotLight
