"""Finds and loads the config, and turns each fault into its file, line and cause."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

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
    environment, document = _environment_of(path.parent), _read(path)
    config = _validated(Config, document.value, path.parent, environment, _in_file(path, document))
    path = path.absolute()
    return config.loaded_from(document.value or {}, path.parent, environment, path)


def config_from(document: dict[str, Any], folder: Path) -> Config:
    """A config that has no file. `folder` is where its paths, `.env` and embedded store are."""
    environment = _environment_of(folder)
    config = _validated(Config, document, folder, environment, lambda _: "")
    return config.loaded_from(document, folder.absolute(), environment, None)


def load_section(model: type[S], path: Path, environment: Environment) -> S:
    document = _read(path)
    return _validated(model, document.value, path.parent, environment, _in_file(path, document))


def _environment_of(folder: Path) -> Environment:
    try:
        return Environment(folder / ".env")
    except InputError as error:
        raise ConfigError(str(error)) from None


def _read(path: Path) -> Located:
    try:
        return files.read_document(path)
    except InputError as error:
        raise ConfigError(str(error)) from None


def _in_file(path: Path, document: Located) -> Callable[[Location], str]:
    return lambda location: f"{path}, line {document.line_of(location)}: "


def _validated(
    model: type[S],
    value: object,
    folder: Path,
    environment: Environment,
    where: Callable[[Location], str],
) -> S:
    try:
        expanded = environment.expand({} if value is None else value)
        return model.model_validate(expanded, context={"folder": folder})
    except Misplaced as error:
        faults = [(error.location, str(error))]
    except ValidationError as error:
        faults = [_fault(details) for details in error.errors()[:_MAX_FAULTS]]
    lines = [where(location) + _sentence(location, cause) for location, cause in faults]
    raise ConfigError(environment.redact("\n".join(lines)))


def _fault(details: ErrorDetails) -> tuple[Location, str]:
    location = tuple(step for step in details["loc"] if step != "[key]")
    cause = details.get("ctx", {}).get("error")
    if isinstance(cause, Misplaced):
        return (*location, *cause.location), str(cause)
    plain = details["msg"].replace("Input should", "must")
    return location, str(cause) if cause else _PLAINER.get(details["type"], plain)


def _sentence(location: Location, cause: str) -> str:
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location)
    stop = "" if cause.endswith((".", "?")) else "."
    return f"{steps[1:] or 'the file'}: {cause}{stop}"
