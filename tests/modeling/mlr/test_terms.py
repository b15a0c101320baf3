import pickle

import pytest
from pydantic import ValidationError

from runcast.common.errors import CannotTrain
from runcast.modeling.mlr.options import Options
from runcast.modeling.mlr.terms import TRANSFORMS, Term
from tests.modeling.trained import Version, dataset_of, grid, measure


@pytest.mark.parametrize("factors", [("vms",), ("cpus", "vms"), ("x",), ("exp", "spark.max-size"), ("type:cores",)])
def test_what_is_printed_reads_back(factors):
    terms = [Term(transform, factors) for transform in TRANSFORMS]
    assert [Term.parse(str(term)) for term in terms] == terms


def test_every_transform_can_be_sent_to_a_child_process():
    assert pickle.loads(pickle.dumps(TRANSFORMS)) == TRANSFORMS


def test_other_spellings_are_stored_in_the_printed_form():
    written = [" 1 / ( vms * cpus ) ", "ln(input)", "exp(-(ram*vms))"]
    assert Options(terms=written).terms == ["1/(cpus*vms)", "log(input)", "exp(-ram*vms)"]


@pytest.mark.parametrize("text", ["", "1/a*b", "vms**2", "sin(vms)", "sqrt(vms", "a*b*c", "print('a')", "2*vms"])
def test_anything_else_is_refused_with_the_forms_allowed(text):
    with pytest.raises(ValidationError, match=r"is not a term. Write one of x, sqrt\(x\)"):
        Options(terms=[text])


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        (["1/nodes"], "unknown dimension 'nodes': the workload has vms, "),
        (["log(skew)"], "undefined or overflows"),
        (["ram"], "the same in every run"),
        (["sqrt(engine)"], "the label 'engine'"),
        (["log(vms)", "log(ram*vms)"], r"'log\(ram\*vms\)' follows from those before it"),
        (["vms", "1/vms", "sqrt(vms)", "log(vms)", "skew", "skew*vms", "exp(skew*vms)"], "Measure 1 more"),
    ],
)
def test_terms_that_the_runs_cannot_support_say_why(terms, message):
    roles = {"vms": "nodes", "skew": "parameter", "ram": "memory", "engine": "category"}
    measured = measure(grid(vms=[1, 2, 3, 4], skew=[0, 1], ram=[8], engine=["a"]), lambda vms, **_: 100 / vms)
    with pytest.raises(CannotTrain, match=message):
        Version(dataset_of(roles, measured), terms=terms)
