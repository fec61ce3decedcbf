"""A history's URL, which may hold a password. No message here quotes it."""

import re

SQLITE = "sqlite:///"
_POSTGRES = ("postgresql://", "postgres://")
# libpq would take a part of the password for the host or the port, and quote it in its errors.
_UNAMBIGUOUS = re.compile(r"\w+://(?:[^@/?#]*@)?[^@#]*")


def problem_with(url: str) -> str | None:
    if url.startswith(SQLITE):
        return None
    if not url.startswith(_POSTGRES):
        return "must be a URL such as sqlite:///history.db or postgresql://user@host/database"
    if not _UNAMBIGUOUS.fullmatch(url):
        return "is ambiguous. Percent-encode any @, /, ? or # in its user and password"
    return None
