"""Makes the validator for a JSON Schema: finds its draft, and checks all that it refers to.

A validator stands for one part of a schema. `part.evolve(schema=inner)` is that of an inner part.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import jsonschema
from jsonschema import Draft3Validator, Draft4Validator, Draft7Validator
from jsonschema import Draft202012Validator as Newest
from jsonschema.validators import create, extend, validator_for
from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]
from referencing import Specification
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from ...errors import InputError
from .keywords import CORRECTED, referred
from .patterns import matcher

# The keywords, of any draft, whose value is a schema or a list of them, and those whose value is a
# mapping from names to schemas.
_HOLD_SCHEMAS = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "extends", "contentSchema"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
}
_NAME_SCHEMAS = {
    *("properties", "patternProperties", "dependentSchemas", "dependencies"),
    *("$defs", "definitions"),
}


def validator_of(document: Any) -> Any:
    named = _named_draft(document)
    draft = named or _implied_draft(document)
    try:
        draft.check_schema(document, format_checker=None)  # Patterns are checked below.
        # The registry holds only the drafts' own schemas, and never fetches another.
        resource = _specification(draft).create_resource(document)
        uri = resource.id() or ""
        registry = REGISTRY.with_resource(uri, resource).crawl()
    except jsonschema.SchemaError as error:
        where = ".".join(map(str, error.absolute_path)) or "the top"
        raise InputError(f"not a valid JSON Schema at {where}: {error.message}") from None
    except (ValueError, AttributeError, TypeError):
        raise InputError("not a valid JSON Schema: one of its ids is not a URI") from None
    root = _corrected(draft, bool(named))(document, _resolver=registry.resolver(uri))
    _require_usable(root)
    return root


def _named_draft(schema: Any) -> Any:
    if isinstance(schema, dict) and isinstance(schema.get("$schema"), str):
        try:
            return validator_for(schema, default=None)  # type: ignore[arg-type]
        except ValueError:
            return None
    return None


def _implied_draft(document: Any) -> Any:
    """The newest draft, unless the schema uses a form that only an older one has."""
    parts = list(_all_parts(document))
    if any(
        isinstance(part.get(bound), bool)
        for part in parts
        for bound in ("exclusiveMinimum", "exclusiveMaximum")
    ):
        return Draft4Validator
    if any(str(part.get("$id")).partition("#")[2] for part in parts):
        return Draft7Validator
    if any(isinstance(part.get("items"), list) or "$recursiveRef" in part for part in parts):
        return jsonschema.Draft201909Validator
    return Newest


def _all_parts(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, dict):
        yield schema
        for inner in _inner_parts(schema):
            yield from _all_parts(inner)


def _inner_parts(schema: Any) -> Iterator[dict[str, Any]]:
    for keyword, value in schema.items() if isinstance(schema, dict) else ():
        if keyword in _NAME_SCHEMAS and isinstance(value, dict):
            yield from (inner for inner in value.values() if isinstance(inner, dict))
        elif keyword in _HOLD_SCHEMAS:
            several = value if isinstance(value, list) else [value]
            yield from (inner for inner in several if isinstance(inner, dict))


@cache
def _specification(draft: Any) -> Specification[Any]:
    """The library's own search for inner parts fails on some forms of the older drafts."""
    usual = specification_with(draft.META_SCHEMA["$schema"])
    return Specification(  # type: ignore[call-arg]
        name=usual.name,
        id_of=lambda schema: usual.id_of(schema) if isinstance(schema, dict) else None,
        subresources_of=_inner_parts,
        anchors_in=lambda _, schema: usual.anchors_in(schema) if isinstance(schema, dict) else (),
        maybe_in_subresource=usual.maybe_in_subresource,
    )


@cache
def _corrected(draft: Any, named: bool) -> Any:
    """The library's validator class for a draft, with the corrected keywords."""
    # JavaScript validators go on enforcing `dependencies`, which the drafts have since split.
    keywords = {"dependencies": Draft7Validator.VALIDATORS["dependencies"]} | draft.VALIDATORS
    if not named:  # A guess at the draft must not make any rule of the newest one count for less.
        keywords = Newest.VALIDATORS | keywords
        if draft is Draft4Validator:  # There they are flags, which `minimum` and `maximum` read.
            del keywords["exclusiveMinimum"], keywords["exclusiveMaximum"]
    keywords |= {name: check for name, check in CORRECTED.items() if name in keywords}
    if draft is Draft3Validator:  # Its `properties` also says which fields are required.
        keywords["properties"] = draft.VALIDATORS["properties"]
    kind: Any = (
        extend(draft, keywords)  # type: ignore[no-untyped-call]
        if named
        else create(
            draft.META_SCHEMA, keywords, type_checker=Newest.TYPE_CHECKER, id_of=draft.ID_OF
        )
    )
    specification = _specification(draft)

    def evolve(part: Any, schema: Any, _resolver: Any = None) -> Any:
        """The library's `evolve` would go back to its uncorrected class at each `$schema`."""
        resolver = _resolver or part._resolver.in_subresource(specification.create_resource(schema))
        other = _named_draft(schema)
        return (_corrected(other, True) if other else kind)(schema, _resolver=resolver)

    kind.evolve = evolve
    return kind


def _require_usable(root: Any) -> None:
    """A wrong pattern or `$ref` is the config's fault, and must not wait for an action."""
    unchecked, seen = [root], set()
    while unchecked:
        part = unchecked.pop()
        if not isinstance(schema := part.schema, dict) or id(schema) in seen:
            continue
        seen.add(id(schema))
        patterns = schema.get("patternProperties")
        for pattern in (schema.get("pattern"), *(patterns if isinstance(patterns, dict) else ())):
            if isinstance(pattern, str):
                matcher(pattern)
        try:
            unchecked += referred(part)
        except (Unresolvable, ValueError, TypeError, AttributeError):
            ref = str(schema.get("$ref") or schema.get("$dynamicRef"))
            raise InputError(
                f"$ref {ref[:200]!r} leads nowhere. It can only name a part of this schema, "
                "such as #/$defs/order."
            ) from None
        unchecked += [part.evolve(schema=inner) for inner in _inner_parts(schema)]
