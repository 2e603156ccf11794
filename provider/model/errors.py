"""Errors that a user can act on. Each message is a sentence that names the object and the cause."""

STANDARD_INPUT = "standard input"
"""What a message calls the input of `-f -`, in place of a file name."""


class ProviderError(Exception):
    """The work failed."""


class InputError(ProviderError):
    """A flag, file or argument cannot be used as given."""


class NotFoundError(ProviderError):
    """No such node group."""


class RejectedError(ProviderError):
    """The request is well formed, but the group's state forbids it. Nothing was changed."""


class UnavailableError(ProviderError):
    """There is no trustworthy answer now; there may be one later."""


class DeadlineError(ProviderError):
    """The caller stopped waiting before the work began. Nothing was changed."""


class NoTemplateError(ProviderError):
    """The node that a group would produce cannot be predicted yet."""


class FileError(InputError):
    """A file cannot be used as it is."""

    def __init__(self, file: str, line: int | None, problem: str) -> None:
        super().__init__(f"{file}: line {line}: {problem}" if line else f"{file}: {problem}")
        self.file, self.line, self.problem = file, line, problem
