"""The parts of the config that concern models."""

from .settings import Name, Section


class ModelOptions(Section):
    """A capability's keys."""

    models: tuple[Name, ...] = ()
    privacy: str | None = None


class RunModels(Section):
    primary: Name
    fallback: Name


class ModelSettings(Section):
    """The top-level keys."""
