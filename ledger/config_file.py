"""Finds and loads the config, and turns each fault into its file, line and cause."""

import os
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from . import files
from .config import Config
from .environment import Environment
from .errors import ConfigError, InputError
from .settings import Misplaced, Section
from .strict_yaml import Located, Location

DEFAULT_NAME = "counterfoil.yaml"
_MAX_FAULTS = 10
_PLAINER = {
    "missing": "is required",
    "model_type": "must be a mapping of keys to values",
    "dict_type": "must be a mapping of keys to values",
    "tuple_type": "must be a list",
    "string_type": "must be text. Put quotes around it",
    "too_short": "must not be empty",
}

S = TypeVar("S", bound=Section)


def load_config(file: str | os.PathLike[str] | None = None, *, required: bool = False) -> Config:
    """The named config, else `COUNTERFOIL_CONFIG`, else `./counterfoil.yaml`, else an empty one."""
    named = file or os.environ.get("COUNTERFOIL_CONFIG", "").strip()
    path = Path(named or DEFAULT_NAME)
    if not path.exists():
        if named or required:
            raise ConfigError(
                f"There is no config at {path}. "
                "Name one with --config, or start one with `counterfoil init`."
            )
        return Config()
    try:
        environment = Environment(path.parent / ".env")
    except InputError as error:
        raise ConfigError(str(error)) from None
    return load_section(Config, path, environment).loaded_from(path.absolute(), environment)


def load_section(model: type[S], path: Path, environment: Environment) -> S:
    try:
        document = files.read_document(path)
    except InputError as error:
        raise ConfigError(str(error)) from None
    try:
        expanded = environment.expand({} if document.value is None else document.value)
        return model.model_validate(expanded, context={"folder": path.parent})
    except Misplaced as error:
        faults = [(error.location, str(error))]
    except ValidationError as error:
        faults = [_fault(details) for details in error.errors()[:_MAX_FAULTS]]
    lines = [_sentence(path, document, location, cause) for location, cause in faults]
    raise ConfigError(environment.redact("\n".join(lines)))


def _fault(details: ErrorDetails) -> tuple[Location, str]:
    location = tuple(step for step in details["loc"] if step != "[key]")
    cause = details.get("ctx", {}).get("error")
    if isinstance(cause, Misplaced):
        return (*location, *cause.location), str(cause)
    plain = details["msg"].replace("Input should", "must")
    return location, str(cause) if cause else _PLAINER.get(details["type"], plain)


def _sentence(path: Path, document: Located, location: Location, cause: str) -> str:
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location)
    stop = "" if cause.endswith((".", "?")) else "."
    return f"{path}, line {document.line_of(location)}: {steps[1:] or 'the file'}: {cause}{stop}"
