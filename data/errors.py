"""The one error that users see about their files."""


class UnreadableError(Exception):
    """A file that cannot be read right. The message names the file and the cause."""

    def __init__(self, source: str, cause: str) -> None:
        super().__init__(source, cause)  # as given, so that it can be pickled from a worker
        self.source = source
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.source}: {self.cause}"
