"""The one error that users see about their files."""


class UnreadableError(Exception):
    """A file that cannot be read right. The message names the file and the cause."""

    def __init__(self, source: str, cause: str) -> None:
        super().__init__(f"{source}: {cause}")
        self.source = source
        self.cause = cause
