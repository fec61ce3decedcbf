"""Builds the request of an `http` capability from an action."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, urlencode

import httpx

from ..ledger import paths, values
from ..ledger.capability import Http
from ..ledger.errors import InputError
from .calling import Task

_JSON, _FORM = "application/json", "application/x-www-form-urlencoded"


def build_request(spec: Http, task: Task) -> httpx.Request:
    """Raises InputError if the action does not fit the templates."""
    about = task.context
    key = about.idempotency_key
    context = {
        "args": task.args,
        "action_id": about.action_id,
        "tenant": about.tenant,
        "capability": about.capability,
        "attempt": about.attempt,
        "run": about.run,
        "idempotency_key": key,
    }
    path, mark, query = spec.url.partition("#")[0].partition("?")
    url = paths.fill(path, context, _path_part) + mark + paths.fill(query, context, _escaped)
    payload = task.args if spec.body is None else paths.render(spec.body, context)
    headers = {"idempotency-key": key, "user-agent": "counterfoil", "accept": _JSON}
    content = None
    if spec.method == "GET":
        if payload:
            url += ("&" if "?" in url else "?") + _form(payload)
    elif spec.encoding == "form":
        headers["content-type"], content = _FORM, _form(payload).encode()
    else:
        headers["content-type"], content = _JSON, values.encode(payload)
    for name, template in spec.headers.items():
        value = headers[name.lower()] = paths.fill(template, context).strip()
        if not (value.isascii() and value.replace("\t", " ").isprintable()):
            raise InputError(f"the header {name} would not be ASCII text on one line")
    try:
        return httpx.Request(spec.method, url, headers=headers, content=content)
    except (httpx.InvalidURL, ValueError):
        raise InputError("the URL would not be valid") from None


def _path_part(text: str) -> str:
    if text in ("", ".", ".."):  # DELETE /orders/{args.id} must not become DELETE /orders/.
        raise InputError(f"a value in the URL's path is {text!r}, which leads to another resource")
    return _escaped(text)


def _escaped(text: str) -> str:
    return quote(text, safe="")


def _form(payload: object) -> str:
    if not isinstance(payload, dict):
        raise InputError("a form or query needs an object as its body")
    return urlencode([pair for name, value in payload.items() for pair in _fields(name, value)])


def _fields(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """Objects nest with brackets. A list of plain values repeats its name; others are numbered."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _fields(f"{name}[{key}]", item)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _fields(f"{name}[{index}]" if isinstance(item, dict | list) else name, item)
    elif value is not None:
        yield name, paths.as_text(value)
