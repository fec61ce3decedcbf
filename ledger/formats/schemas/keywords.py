"""The keywords that the `jsonschema` library gets wrong, as replacements for its own.

It divides in floating point, so that 19.99 is no multiple of 0.01, and it matches patterns with
Python's `re`. Each function takes the validator, the keyword's value, the value to check and the
schema around the keyword, and yields what is wrong.
"""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from jsonschema import Draft7Validator, ValidationError
from referencing.jsonschema import lookup_recursive_ref

from .patterns import matcher

Errors = Iterator[ValidationError]

_NOTHING: dict[str, Any] = {"not": {}}


def referred(part: Any) -> Iterator[Any]:
    """The validators of the parts that this one's references name."""
    for keyword in ("$ref", "$dynamicRef", "$recursiveRef"):
        if keyword in part.schema and keyword in part.VALIDATORS:
            if keyword == "$recursiveRef":
                found = lookup_recursive_ref(part._resolver)
            else:
                found = part._resolver.lookup(part.schema[keyword])
            yield part.evolve(schema=found.contents, _resolver=found.resolver)


def _multiple_of(part: Any, step: float, value: Any, _schema: Any) -> Errors:
    if part.is_type(value, "number"):
        (top, bottom), (step_top, step_bottom) = _as_written(value), _as_written(step)
        if (top * step_bottom) % (bottom * step_top):
            yield ValidationError("is not a multiple")


def _as_written(number: float) -> tuple[int, int]:
    """A fraction: 0.01 is one hundredth exactly, and not the nearest binary fraction."""
    return Decimal(number if isinstance(number, int) else str(number)).as_integer_ratio()


def _pattern(_part: Any, pattern: str, value: Any, _schema: Any) -> Errors:
    if isinstance(value, str) and not matcher(pattern)(value):
        yield ValidationError("does not match")


def _check_field(part: Any, rules: Any, value: dict[str, Any], name: str) -> Errors:
    # The library leaves the field's name out of the error if its schema is `false`.
    errors: Errors = part.descend(value[name], _NOTHING if rules is False else rules, path=name)
    return errors


def _properties(part: Any, properties: dict[str, Any], value: Any, _schema: Any) -> Errors:
    if isinstance(value, dict):
        for name, rules in properties.items():
            if name in value:
                yield from _check_field(part, rules, value, name)


def _pattern_properties(part: Any, patterns: dict[str, Any], value: Any, _schema: Any) -> Errors:
    if isinstance(value, dict):
        for pattern, rules in patterns.items():
            for name in filter(matcher(pattern), value):
                yield from _check_field(part, rules, value, name)


def _additional_properties(part: Any, rules: Any, value: Any, schema: Any) -> Errors:
    if isinstance(value, dict):
        yield from _check_rest(part, rules, value, _declared(schema, value), "Additional")


def _unevaluated_properties(part: Any, rules: Any, value: Any, _schema: Any) -> Errors:
    if isinstance(value, dict):
        yield from _check_rest(part, rules, value, _evaluated(part, value), "Unevaluated")


def _check_rest(part: Any, rules: Any, value: Any, known: set[str], adjective: str) -> Errors:
    rest = [name for name in value if name not in known]
    if rules is not False:
        for name in rest:
            yield from _check_field(part, rules, value, name)
    elif rest:
        names = f"{', '.join(map(repr, sorted(rest)))} {'was' if len(rest) == 1 else 'were'}"
        yield ValidationError(f"{adjective} properties are not allowed ({names} unexpected)")


def _declared(schema: dict[str, Any], value: dict[str, Any]) -> set[str]:
    """The value's fields that `properties` or `patternProperties` covers."""
    names: set[str] = value.keys() & schema.get("properties", {}).keys()
    for pattern in schema.get("patternProperties", ()):
        names.update(filter(matcher(pattern), value))
    return names


def _evaluated(part: Any, value: dict[str, Any]) -> set[str]:
    """The value's fields that this part covers, itself or through the parts that apply with it."""
    if "additionalProperties" in part.schema:
        return set(value)
    names = _declared(part.schema, value)
    for inner in _applied_with(part, value):
        if isinstance(inner.schema, dict):
            covers_all = "unevaluatedProperties" in inner.schema
            names |= set(value) if covers_all else _evaluated(inner, value)
    return names


def _applied_with(part: Any, value: dict[str, Any]) -> Iterator[Any]:
    schema = part.schema
    certain = [*schema.get("allOf", ())]
    for keyword in ("dependentSchemas", "dependencies"):
        certain += [rules for name, rules in schema.get(keyword, {}).items() if name in value]
    if "if" in schema:
        fits = part.evolve(schema=schema["if"]).is_valid(value)
        certain += [schema["if"], schema.get("then")] if fits else [schema.get("else")]
    yield from referred(part)
    yield from (part.evolve(schema=rules) for rules in certain if isinstance(rules, dict))
    for rules in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        if (alternative := part.evolve(schema=rules)).is_valid(value):
            yield alternative


def _additional_items(part: Any, rules: Any, value: Any, schema: Any) -> Errors:
    if isinstance(schema.get("items"), list):  # The library fails where `items` is a boolean.
        yield from Draft7Validator.VALIDATORS["additionalItems"](part, rules, value, schema)


CORRECTED = {
    "multipleOf": _multiple_of,
    "divisibleBy": _multiple_of,
    "pattern": _pattern,
    "properties": _properties,
    "patternProperties": _pattern_properties,
    "additionalProperties": _additional_properties,
    "unevaluatedProperties": _unevaluated_properties,
    "additionalItems": _additional_items,
}
