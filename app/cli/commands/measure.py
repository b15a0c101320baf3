def measure() -> None:
    raise NotImplementedError
