"""What a user can ask of `gp`."""

from app.modeling.kinds import KindOptions


class Options(KindOptions):
    pass
