"""What a user can ask of `svr`."""

from app.modeling.kinds import KindOptions


class Options(KindOptions):
    pass
