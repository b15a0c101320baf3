"""What to measure next, from a workload's runs as they are now."""

from app.planning import suggesting
from app.planning.answers import Suggestions
from app.planning.questions import SuggestQuestion
from app.services.datasets import load_history
from app.services.facts import load_facts
from app.services.machines import all_machines
from app.store.database import Database
from app.store.workloads import get_workload


def suggest(db: Database, name: str, question: SuggestQuestion) -> Suggestions:
    """Fits a model, so it belongs in a child process."""
    with db.read() as session:
        workload = get_workload(session, name)
        facts = load_facts(session, workload, workload.dimensions, all_machines(session), every_size=True)
        scope = suggesting.suggestion_scope(facts, question)
        dataset = load_history(session, workload).dataset
    return suggesting.suggest(dataset, scope, question)
