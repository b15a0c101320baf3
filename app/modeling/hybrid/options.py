"""What a user can ask of `hybrid`."""

from app.modeling.kinds import KindOptions


class Options(KindOptions):
    pass
