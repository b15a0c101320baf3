from app.errors import CannotTrain
from app.modeling.dataset import Dataset
from app.modeling.kinds import Fit, KindOptions


def fit(dataset: Dataset, options: KindOptions, seed: int) -> Fit:
    raise CannotTrain("svr is not available yet.")
