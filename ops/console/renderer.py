"""Templates, their filters, and the headers that every page gets."""

import json
from datetime import datetime
from functools import cache
from typing import Any, Final
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.responses import HTMLResponse, Response

from ...ledger.formats.units import SECOND, from_millionths, parse_time, to_datetime
from ..output.plain_text import harmless, harmless_json, one_line
from ..output.tables import STYLES

HEADERS: Final = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}

_SPANS: Final = (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1))
_TONES: Final = STYLES | {
    **dict.fromkeys(("queued", "running", "started", "dispatched"), "blue"),
    **dict.fromkeys(("bridged", "analyzed", "approved", "closed"), "green"),
    "opened": "red",
}


def link(page: str, /, **query: object) -> str:
    """Links are relative, and all pages are siblings, so a proxy may add any prefix."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"./{page}" + (f"?{urlencode(given)}" if given else "")


def _as_text(value: object) -> object:
    """Jinja applies this to everything that a template prints, before it escapes it."""
    if value is None:
        return ""
    return harmless(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _json(value: object) -> str:
    return harmless_json(json.dumps(value, ensure_ascii=False, indent=2))


def _moment(time: datetime | int) -> datetime:
    return time if isinstance(time, datetime) else to_datetime(time)


def _clock(time: datetime | int, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    return _moment(time).strftime(pattern)


def _relative(time: datetime | int, now_us: int) -> str:
    seconds = (now_us - parse_time(_moment(time))) // SECOND
    for unit, size in _SPANS:
        if (count := abs(seconds) // size) >= 2:
            return f"{count} {unit} ago" if seconds > 0 else f"in {count} {unit}"
    return "now"


def _number(amount: float) -> str:
    return f"{amount:,}" if isinstance(amount, int) else f"{amount:,.6f}".rstrip("0").rstrip(".")


def _amounts(millionths: dict[str, int]) -> str:
    return ", ".join(f"{_number(from_millionths(n))} {name}" for name, n in millionths.items())


def _percent(part: float, whole: float) -> float:
    return round(min(100, 100 * part / whole), 2) if whole else 0


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(str(__package__)),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals["link"] = link
    environment.filters |= {
        "amounts": _amounts,
        "clock": _clock,
        "json": _json,
        "line": one_line,
        "number": _number,
        "percent": _percent,
        "relative": _relative,
        "tone": lambda word: _TONES.get(word, "grey"),
        "words": lambda code: code.replace("_", " ").lower(),
    }
    return environment


def render(template: str, status: int, **context: Any) -> Response:
    page = _templates().get_template(f"{template}.html").render({"visit": None, **context})
    return HTMLResponse(page, status, HEADERS)


def redirect(target: str) -> Response:
    return Response(status_code=303, headers=HEADERS | {"Location": target})
