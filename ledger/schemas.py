"""JSON Schema checks whose messages name fields and rules, never the values."""

from itertools import islice
from typing import Any

from .errors import InputError, describe

_MAX_PROBLEMS = 5
# The library's message for these names only fields.
_SAFE_MESSAGES = {"required", "additionalProperties", "dependentRequired", "unevaluatedProperties"}


class Schema:
    def __init__(self, document: dict[str, Any] | bool) -> None:
        import jsonschema  # A tenth of a second, which configs without a schema need not pay.
        import referencing

        kind = jsonschema.validators.validator_for(document, jsonschema.Draft202012Validator)
        schema: Any = document
        try:
            kind.check_schema(schema)
        except jsonschema.SchemaError as error:
            where = ".".join(map(str, error.absolute_path)) or "the top"
            raise InputError(f"not a valid JSON Schema at {where}: {error.message}") from None
        _require_targets(schema)
        self.document = document
        # An empty registry: a `$ref` is never fetched from the network.
        self._validator = kind(schema, registry=referencing.Registry())

    def problems(self, value: Any, name: str) -> list[str]:
        try:
            errors = list(islice(self._validator.iter_errors(value), _MAX_PROBLEMS))
        except Exception as error:  # A `$ref` that leads in a circle.
            return [f"the schema cannot be applied to {name} ({describe(error)[:200]})"]
        problems = []
        for found in errors:
            where = ".".join([name, *map(str, found.absolute_path)])
            if found.validator in _SAFE_MESSAGES:
                problems.append(f"{where}: {found.message[:200]}")
            else:
                rule = f"{found.validator}: {found.validator_value!r}"
                problems.append(f"{where} must meet {rule[:200]}")
        return sorted(problems)


def _require_targets(schema: Any) -> None:
    """A `$ref` that leads nowhere is the config's fault, and must not wait for an action."""
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012, specification_with

    dialect = schema.get("$schema", "") if isinstance(schema, dict) else ""
    root: Resource[Any] = specification_with(dialect, DRAFT202012).create_resource(schema)
    unchecked = [(root, Registry[Any]().resolver_with_root(root))]
    while unchecked:
        part, resolver = unchecked.pop()
        if not isinstance(part.contents, dict):
            continue
        ref = str(part.contents.get("$ref", "#"))
        try:
            if "://json-schema.org/" not in ref:  # Those are built in.
                resolver.lookup(ref)
        except (Unresolvable, ValueError):
            raise InputError(
                f"$ref {ref[:200]!r} leads nowhere. It can only name a part of this schema, "
                "such as #/$defs/order."
            ) from None
        unchecked += [(inner, resolver.in_subresource(inner)) for inner in part.subresources()]
