"""Checks on the files and ids that people give to commands."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from ...ledger.errors import InputError
from ...ledger.formats import files, values


def require_records(file: str, if_empty: str) -> list[files.FileRecord]:
    """Reads a file's records. An empty file is an error, or it would pass for a success."""
    if not (records := files.read_records(file)):
        raise InputError(f"{files.display_name(file)}, line 1: {if_empty}")
    return records


@contextmanager
def errors_at(where: str, hint: str = "") -> Iterator[None]:
    """Begins the message of an `InputError` with a record's place, such as "a.jsonl, line 3"."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}{hint}") from None


def require_file(file: str) -> None:
    """Reports a wrong path before the config's loader can, which would blame the config.

    It does not read the file, because a pipe such as `<(git show ...)` can be read only once.
    """
    if os.path.isdir(file) or not os.access(file, os.R_OK):
        files.read_text(file)  # This fails, and says why.


def check_id(given: str | None, name: str) -> None:
    if given is not None and (problem := values.id_problem(given, name)):
        raise InputError(problem)
