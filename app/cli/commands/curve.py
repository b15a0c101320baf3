def curve() -> None:
    raise NotImplementedError
