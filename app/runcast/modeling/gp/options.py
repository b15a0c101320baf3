"""What a user can ask of `gp`."""

from runcast.modeling.kinds import KindOptions


class Options(KindOptions):
    pass
