"""The errors that Ulimi raises on purpose. Each message is one line that names the cause and the remedy."""


class UlimiError(Exception):
    """The root of every error that Ulimi raises on purpose."""


class UsageError(UlimiError, ValueError):
    """An argument or option that cannot be honoured."""


class RecipeError(UsageError):
    """A recipe, plan or setting that is not valid."""


class AudioError(UlimiError):
    """Audio that cannot be read."""


class TooLongError(AudioError):
    """Audio that is longer than a stated limit."""


class CorpusError(UlimiError):
    """A corpus that cannot be read, or cannot support the job."""


class ModelError(UlimiError):
    """A model or an encoder that cannot be opened."""


def cannot_read(error: OSError) -> str:
    """Return the cause and the remedy for a file that the system could not read. The caller names the file."""
    return f"cannot read it ({error.strerror or error}). Check the path"
