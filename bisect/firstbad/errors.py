"""The errors that reach a user. Each names its cause and the next step."""


class FirstbadError(Exception):
    """A problem that is explained in words, never by a traceback."""

    exit_code = 1

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(cause, advice)
        self.cause = cause
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.cause}\n{self.advice}" if self.advice else self.cause


class InputError(FirstbadError):
    """Wrong arguments or input."""

    exit_code = 2


class OutsideError(FirstbadError):
    """An index, a disk or a cluster failed. Never stored as an outcome, so the same command continues."""

    exit_code = 3


class UnreachableError(OutsideError):
    """The git repository is unknown or out of reach."""
