def accuracy() -> None:
    raise NotImplementedError
