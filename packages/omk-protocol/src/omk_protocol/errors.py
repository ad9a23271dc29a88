"""What the package raises."""


class ProtocolError(ValueError):
    """The base of this package's errors."""


class ProtocolValidationError(ProtocolError):
    """A value is not a valid record. `path` says where, as in `taskSpec.claims[0].claimId`."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(path, problem)
        self.path = path
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.path}: {self.problem}"


class ProtocolInvariantError(ProtocolError):
    """Records that are each valid do not belong together."""
