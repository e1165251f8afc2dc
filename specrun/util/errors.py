"""How a command gives up."""

INTERRUPTED = 130  # the exit status after Ctrl-C


class CommandError(Exception):
    """A user's mistake. Its message is printed as it is, without a traceback."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status
