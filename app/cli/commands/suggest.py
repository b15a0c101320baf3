def suggest() -> None:
    raise NotImplementedError
