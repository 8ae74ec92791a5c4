"""The root of gridgate's exceptions, and the one for input that can't be used."""


class GridgateError(Exception):
    """Something a user can act on. Its text names the cause and what to do."""


class InputError(GridgateError):
    """A job file, expression or setting that can't be used."""

    def __init__(self, cause: str, file: str | None = None, line: int | None = None) -> None:
        super().__init__(located(cause, file, line))
        self.cause = cause
        self.file = file
        self.line = line


def located(message: str, file: str | None, line: int | None) -> str:
    """Put `file:line:` before a message, as far as they are known."""
    if not file:
        return message
    return f"{file}:{line}: {message}" if line else f"{file}: {message}"
