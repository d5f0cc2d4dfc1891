"""The errors that a user can act on. The command line prints them as one line."""


class InputError(ValueError):
    """A file, a name or an option is wrong. The message names the cause and the remedy."""


class TrainingError(RuntimeError):
    """A run stopped before its end. The message says what was kept and how to go on."""


def first_line(error: BaseException) -> str:
    """Another library's message, cut so that it fits inside one of ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
