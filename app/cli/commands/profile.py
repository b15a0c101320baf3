def profile() -> None:
    raise NotImplementedError
