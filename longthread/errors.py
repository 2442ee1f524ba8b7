"""The errors Longthread raises on purpose. Each message names the cause and, where there is one, the remedy."""

from collections.abc import Sequence


class LongthreadError(Exception):
    """Base of every deliberate error. `field` names the argument at fault, if one is."""

    def __init__(self, message: str, *, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class InvalidInputError(LongthreadError, ValueError):
    """The caller sent something that cannot be accepted. Nothing was written."""


class BudgetTooSmallError(InvalidInputError):
    """The system text and the input alone exceed the budget."""


class ForbiddenError(LongthreadError):
    """The API key does not allow this."""


class NotFoundError(LongthreadError, LookupError):
    """The thing asked for does not exist for this user."""


class ConflictError(LongthreadError):
    """The write contradicts what is stored. `ids` lists the messages concerned, if any."""

    def __init__(self, message: str, *, field: str | None = None, ids: Sequence[str] = ()) -> None:
        super().__init__(message, field=field)
        self.ids = list(ids)


class UnavailableError(LongthreadError):
    """A store, a model or a server cannot be used right now."""


class ConfigurationError(LongthreadError):
    """The settings or the data folder do not allow Longthread to start."""


def refusal(field: str, cause: str) -> InvalidInputError:
    return InvalidInputError(f"{field}: {cause}", field=field)
