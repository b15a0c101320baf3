import numpy as np
import pytest
from sklearn.svm import SVR

from runcast.common.errors import CannotTrain
from runcast.modeling.domain import MachineSize
from runcast.modeling.svr.learner import MAX_POINTS, learn, pool
from runcast.modeling.svr.options import Options
from tests.modeling.trained import Version, dataset_of, grid, measure

ROLES = {"vms": "nodes", "input": "size"}


def amdahl(vms, input):
    return 30 + 40 * input / vms


def test_it_learns_amdahls_law_and_is_less_sure_beyond_the_runs():
    configs = grid(vms=[1, 2, 4, 8, 16], input=[5, 10, 20])
    version = Version(dataset_of(ROLES, measure(configs, amdahl, repeats=3)), "svr")
    assert version.runtime(vms=6, input=14) == pytest.approx(amdahl(6, 14), rel=0.05)
    assert version.runtime(vms=32, input=20) == pytest.approx(amdahl(32, 20), rel=0.15)
    assert version.width(vms=6, input=14) < 1.3 < version.width(vms=64, input=20) < version.width(vms=512, input=20)
    (only_round,) = version.diagnostics["rounds"]
    assert only_round["runs"] == 45
    assert 0 < only_round["training_error"] < only_round["test_error"] < 0.1


def test_it_learns_labels_and_parameters_and_is_wide_for_a_label_never_seen():
    def runtime(vms, skew, engine):
        return 900 / vms * np.exp(0.2 * skew) * {"a": 1, "b": 8}[engine]

    roles = {"vms": "nodes", "skew": "parameter", "engine": "category"}
    version = Version(dataset_of(roles, measure(grid(vms=[2, 4, 8], skew=[-2, 0, 2], engine="ab"), runtime)), "svr")
    assert version.runtime(vms=5, skew=1, engine="b") == pytest.approx(runtime(5, 1, "b"), rel=0.08)
    unseen = version.bounds({"vms": 4, "skew": 0, "engine": "c"})
    assert unseen.prediction_low_s[0] < runtime(4, 0, "a") < runtime(4, 0, "b") < unseen.prediction_high_s[0]


def test_a_machine_type_never_run_is_predicted_from_the_catalogue():
    machines = {name: MachineSize(cores, 4 * cores) for name, cores in {"s": 2, "m": 4, "l": 8, "xl": 16}.items()}
    runs = measure(grid(vms=[2, 4, 8], type=["s", "m", "xl"]), lambda vms, type: 9000 / vms / machines[type].cores)
    version = Version(dataset_of({"vms": "nodes", "type": "machine"}, runs, machines), "svr")
    assert version.runtime(vms=4, type="l") == pytest.approx(9000 / 32, rel=0.1)
    assert version.width(vms=4, type="m") < version.width(vms=4, type="l") < version.width(vms=4, type="unknown")


def test_one_wild_configuration_does_not_bend_the_curve():
    runs = measure(grid(vms=[1, 2, 3, 4, 6, 8, 12, 16], input=[10]), amdahl, noise=0.01)
    runs[4] = runs[4][0], 10 * runs[4][1]
    assert Version(dataset_of(ROLES, runs), "svr").runtime(vms=7, input=10) == pytest.approx(amdahl(7, 10), rel=0.05)


def test_a_single_configuration_is_refused_with_the_remedy():
    with pytest.raises(CannotTrain, match="Measure more, or supply a job profile"):
        Version(dataset_of(ROLES, measure(grid(vms=[4], input=[5]), amdahl, repeats=9)), "svr")


@pytest.mark.parametrize(("kernel", "theirs"), [("linear", "linear"), ("gaussian", "rbf"), ("polynomial", "poly")])
@pytest.mark.parametrize("epsilon", [0.1, 9])
def test_a_stored_function_gives_what_scikit_learn_does(kernel, theirs, epsilon):
    random = np.random.default_rng(0)
    features, targets, asked = random.normal(0, 0.5, (30, 3)), random.normal(size=30), random.normal(size=(9, 3))
    function = learn(features, targets, np.ones(30), Options(kernel=kernel, degree=3), 2, epsilon)
    machine = SVR(kernel=theirs, degree=3, gamma=1, coef0=1, C=2, epsilon=epsilon).fit(features, targets)
    assert function(asked) == pytest.approx(machine.predict(asked))


def test_pooling_many_points_keeps_them_on_their_plane():
    random = np.random.default_rng(0)
    features = random.normal(size=(3000, 2))
    pooled, targets, _ = pool(features, features.dot([2, -1]) + 5, random.uniform(0.2, 1, 3000))
    assert len(pooled) == MAX_POINTS
    assert targets == pytest.approx(pooled.dot([2, -1]) + 5)
    assert pooled.std(axis=0) == pytest.approx([1, 1], abs=0.1)


def test_an_option_that_would_do_nothing_is_refused():
    with pytest.raises(ValueError, match="stop_threshold belongs to the published algorithm"):
        Options(stop_threshold=0.1)
