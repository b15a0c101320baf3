"""The curve that the readings give: exact on few, and carried by some of them, the anchors, on many."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from runcast.common.arrays import Floats, Ints, Mask
from runcast.modeling.gp.evidence import LEAST_VARIANCE
from runcast.modeling.gp.kernel import Kernel
from runcast.modeling.gp.learning import Learnt, invert, leave_one_out
from runcast.modeling.gp.readings import Readings
from runcast.modeling.gp.trust import Trust, judge

MAX_ANCHORS = 320
_JUDGING_ROUNDS = 5
_DOUBTED = 0.25


@dataclass(frozen=True)
class Posterior:
    # (anchors,) times a point's covariances with the anchors, they give its distance from the trend.
    weights: Floats
    trust: Trust
    # (m,) each reading as all the others see it. The variance includes its ordinary noise.
    expected: Floats
    variances: Floats

    @property
    def credence(self) -> Floats:
        """(m,) how much each reading counts, against an ordinary one."""
        return self.variances / (self.variances + self.trust.doubts)

    @property
    def doubted(self) -> Mask:
        return self.credence < _DOUBTED


def choose_anchors(kernel: Kernel, located: Floats, readings: Readings, random: np.random.Generator) -> Ints:
    """Some lower bounds; then points far apart, for the edges and rare labels; then any, whose gaps show the noise."""
    if len(located) <= MAX_ANCHORS:
        return np.arange(len(located))
    shuffled = random.permutation(len(located))
    chosen = shuffled[readings.bounded[shuffled]][: MAX_ANCHORS // 8].tolist()
    distances, farthest = np.full(len(located), np.inf), shuffled[0]
    for _ in range(MAX_ANCHORS // 2):
        chosen.append(farthest)
        distances = np.minimum(distances, kernel.gaps(located[[farthest]], located).sum(axis=0))
        farthest = distances.argmax()
    return np.sort(list(dict.fromkeys([*chosen, *shuffled[:MAX_ANCHORS]]))[:MAX_ANCHORS])


def posterior(learnt: Learnt, located: Floats, readings: Readings, anchors: Ints) -> Posterior:
    if len(anchors) < len(located):
        return _through_anchors(learnt, located, readings, anchors)
    trust = learnt.trust
    precision = invert(learnt.kernel.between(located, located) + np.diag(learnt.noise(readings) + trust.doubts))
    weights = precision.dot(trust.logs - learnt.trend(located))
    return Posterior(weights, trust, *leave_one_out(trust, precision, weights))


def _through_anchors(learnt: Learnt, located: Floats, readings: Readings, anchors: Ints) -> Posterior:
    """A regression on the anchors' kernels. What they cannot carry of a point's variance joins its noise (FITC)."""
    kernel, trend = learnt.kernel, learnt.trend(located)
    identity = np.eye(len(anchors))
    root = np.linalg.cholesky(kernel.between(located[anchors], located[anchors]) + LEAST_VARIANCE * identity)
    whitening = solve_triangular(root, identity, lower=True)
    basis = kernel.between(located, located[anchors]).dot(whitening.T)
    noise = learnt.noise(readings) + np.maximum(kernel.variance(located) - np.vecdot(basis, basis), 0)
    judged = Trust.at_first(readings.logs, readings.bounded)
    for _ in range(_JUDGING_ROUNDS):
        trust, spread = judged, noise + judged.doubts
        scaled = basis / np.sqrt(spread)[:, None]
        covariance = invert(scaled.T.dot(scaled) + identity)
        coefficients = covariance.dot(((trust.logs - trend) / spread).dot(basis))
        left_out = 1 / np.maximum(1 - np.vecdot(scaled.dot(covariance), scaled), 1e-9)
        expected = trust.logs - (trust.logs - trend - basis.dot(coefficients)) * left_out
        variances = noise + spread * (left_out - 1)
        judged = judge(readings.logs, readings.bounded, expected, variances)
    return Posterior(coefficients.dot(whitening), trust, expected, variances)
