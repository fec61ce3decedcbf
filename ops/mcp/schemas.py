"""A capability's schema as MCP hosts and model APIs can take it.

One tool whose schema an API dislikes fails every request of the session. So what is served is a
plain schema that accepts all that the real one accepts, and describes the rest in words.
Admission still enforces the real one.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from referencing.exceptions import Unresolvable

from ...ledger.formats import values
from ...ledger.formats.schemas.keywords import referred
from ...ledger.formats.schemas.schema import Schema
from .shapes import ANYTHING, TYPES, Form, Shape, Shapes, TooManySteps, quoted

_DEPTHS = (10, 5, 3, 2, 1)  # Each is tried in turn, until the schema is small enough.
_MAX_BYTES = 50_000
_UNLISTED = "Its contents have rules that are not listed here."

_BOUNDS = {
    "string": ("minLength", "maxLength"),
    "number": ("minimum", "maximum"),
    "array": ("minItems", "maxItems"),
}
# These rules are told in words. As keywords, hosts that check arguments themselves would
# enforce `format`, get `multipleOf` wrong in floating point, or fail on a pattern's dialect.
_SENTENCES = {
    "string": {"pattern": "It must match the pattern {}.", "format": "Its format is {}."},
    "number": {
        "multipleOf": "It must be a multiple of {}.",
        "divisibleBy": "It must be a multiple of {}.",
        "exclusiveMinimum": "It must be greater than {}.",
        "exclusiveMaximum": "It must be less than {}.",
    },
}
# These rules are quoted as JSON Schema in the description. The first apply to every type.
_QUOTED_FOR_ALL = ("not", "if", "then", "else", "extends", "disallow")
_QUOTED = {
    "array": ("uniqueItems", "contains", "minContains", "maxContains", "unevaluatedItems"),
    "object": (
        *("patternProperties", "propertyNames", "minProperties", "maxProperties"),
        *("dependencies", "dependentRequired", "dependentSchemas", "unevaluatedProperties"),
    ),
}
_COMBINING = {"$ref", "$dynamicRef", "$recursiveRef", "allOf", "anyOf", "oneOf"}
_CONTENTS = {
    "array": ("items", "prefixItems"),
    "object": ("properties", "required", "additionalProperties"),
}
# The validator reads these along with another keyword, and so does not list them as its own.
_COMPANIONS = ("then", "else", "minContains", "maxContains")
_PYTHON_TYPES = (
    *((str, "string"), (bool, "boolean"), (int, "integer"), (float, "number")),
    *((dict, "object"), (list, "array"), (tuple, "array")),
)


def plain(
    schema: Schema | None, reword: Callable[[str], str] = str
) -> tuple[dict[str, Any], list[str]]:
    """Returns the schema to serve, and the rules that its top level leaves out.

    `reword` is applied to the descriptions that the schema's author wrote.
    """
    anything = {"type": "object", "properties": {}}
    if schema is None:
        return anything, []
    for depth in _DEPTHS:
        # Loading does not check a part that only a `$ref` reaches, so one may be malformed.
        with suppress(TooManySteps, RecursionError, TypeError, AttributeError, ValueError):
            reader = _Reader(reword)
            shape = reader.shape(schema.validator, depth, ())
            if not (objects := [form for form in shape if form.type == "object"]):
                return anything, ["No arguments fit its schema, so every call is refused."]
            served, rules = reader.written_form(whole := reader.merged(objects))
            if description := whole.notes.get("description"):
                served["description"] = reword(description)
            if depth == 1 or len(values.encode(served)) <= _MAX_BYTES:
                return anything | served, rules
    return anything, ["Its arguments have rules that cannot be listed here."]


# A trail lists the parts of the schema that enclose this one, each with the depth left there.
_Trail = tuple[tuple[int, int], ...]
_Inner = Callable[[Any], Shape]  # It reads the schema of a field or an item.


class _Reader(Shapes):
    """Reads a schema into shapes. Reading counts against the same bound on steps."""

    def shape(self, part: Any, depth: int, trail: _Trail) -> Shape:
        """`part` is a validator. `depth` is how many levels of fields and items to describe."""
        self.step()
        if not isinstance(part.schema, dict):
            return [] if part.schema is False else ANYTHING
        if any(id(part.schema) == earlier for earlier, _ in trail):
            if (id(part.schema), 0) in trail:
                return ANYTHING
            depth = 0  # A part that contains itself is spelled out once.
        trail = (*trail, (id(part.schema), depth))

        def inner(schema: Any, deeper: int = 1) -> Shape:
            return self.shape(part.evolve(schema=schema), depth - deeper, trail)

        keywords, notes = _keywords_in_force(part), _notes(part.schema)
        shape = ANYTHING
        if notes or keywords.keys() - _COMBINING:
            shape = [
                self._form(replace(form, notes=notes), part, keywords, inner if depth else None)
                for form in _typed(keywords)
            ]
        for target in referred(part):
            shape = self.both(shape, self.shape(target, depth, trail))
        for schema in keywords.get("allOf", ()):
            shape = self.both(shape, inner(schema, 0))
        for keyword in ("anyOf", "oneOf"):
            if keyword in keywords:
                alternatives = [inner(schema, 0) for schema in keywords[keyword]]
                either = self.either(alternatives)
                if keyword == "oneOf":
                    either = _exactly_one(either)
                shape = self.both(shape, either)
        return shape

    def _form(self, form: Form, part: Any, keywords: dict[str, Any], inner: _Inner | None) -> Form:
        kind = "number" if form.type == "integer" else form.type
        bounds = {
            name: keywords[name] if kind == "number" else int(keywords[name])
            for name in _BOUNDS.get(kind, ())
            if name in keywords and abs(keywords[name]) != math.inf
        }
        rules = [
            sentence.format(keywords[name])
            for name, sentence in _SENTENCES.get(kind, {}).items()
            if name in keywords
        ]
        names = [name for name in (*_QUOTED_FOR_ALL, *_QUOTED.get(kind, ())) if name in keywords]
        form = replace(form, bounds=bounds)
        if kind in _CONTENTS and inner is None:
            has_contents = names or any(name in keywords for name in _CONTENTS[kind])
            return replace(form, rules=[_UNLISTED] if has_contents else [])
        if kind == "object" and inner:
            form = _with_fields(form, keywords, inner)
            names += ["additionalProperties"] if "patternProperties" in keywords else []
        if kind == "array" and inner:
            form = self._with_items(form, keywords, inner)
        if left_out := {name: keywords[name] for name in names if name in keywords}:
            rules.append(f"It must also fit {quoted(self._spelled_out(left_out, part, 2))}.")
        return replace(form, rules=[*form.rules, *rules])

    def _with_items(self, form: Form, keywords: dict[str, Any], inner: _Inner) -> Form:
        first, others = keywords.get("prefixItems", []), keywords.get("items", True)
        if isinstance(others, list):
            first, others = others, keywords.get("additionalItems", True)
        places = [inner(schema) for schema in first]
        rest = inner(others) if keywords.get("maxItems", math.inf) > len(first) else []
        rules = []
        if places:
            in_order = [self.written(place) if place else False for place in places]
            rules.append(f"Its first items are, in order: {quoted(in_order)}.")
        if rest is ANYTHING:
            return replace(form, rules=rules)
        return replace(form, rest=self.either([*places, rest]), rules=rules)

    def _spelled_out(self, value: Any, part: Any, depth: int) -> Any:
        """Replaces a rule's references by their targets, since the model cannot look them up."""
        self.step()
        if isinstance(value, list):
            return [self._spelled_out(item, part, depth) for item in value]
        if not isinstance(value, dict):
            return value
        spelled = {key: self._spelled_out(item, part, depth) for key, item in value.items()}
        if depth and isinstance(value.get("$ref"), str):
            with suppress(Unresolvable, ValueError, TypeError):  # It may be data, as in `const`.
                target = next(referred(part.evolve(schema={"$ref": value["$ref"]})))
                del spelled["$ref"]
                named = self._spelled_out(target.schema, target, depth - 1)
                return {"allOf": [named, spelled]} if spelled else named
        return spelled


def _keywords_in_force(part: Any) -> dict[str, Any]:
    """Keeps the keywords that its draft knows. Before 2019, `$ref` silences those beside it."""
    keywords = {
        name: value
        for name, value in type(part)._APPLICABLE_VALIDATORS(part.schema)
        if name in part.VALIDATORS or name in _COMPANIONS
    }
    for bound, flag in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if bound in keywords and part.schema.get(flag) is True:  # Drafts 3 and 4 use a flag.
            keywords[flag] = keywords[bound]
    if "extends" in part.VALIDATORS:  # Draft 3 marks each required field in the field's schema.
        fields = keywords.get("properties", {})
        keywords["required"] = [name for name in fields if fields[name].get("required")]
    return keywords


def _typed(keywords: Mapping[str, Any]) -> Shape:
    """Makes a bare form for each type that `type`, `enum` and `const` allow."""
    named = keywords.get("type", list(TYPES))
    types = named if isinstance(named, list) else [named]
    if not all(name in (*TYPES, "integer") for name in types):  # Draft 3 has others.
        types = list(TYPES)
    if "const" not in keywords and "enum" not in keywords:
        return [Form(name) for name in types]
    by_type: dict[str, list[Any]] = {}
    for value in [keywords["const"]] if "const" in keywords else keywords["enum"]:
        name = _type_of(value)
        if name in types or (name == "integer" and "number" in types):
            by_type.setdefault(name, []).append(value)
    return [Form(name, enum) for name, enum in by_type.items()]


def _type_of(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return "integer"
    return next((name for kind, name in _PYTHON_TYPES if isinstance(value, kind)), "null")


def _notes(schema: Mapping[str, Any]) -> dict[str, Any]:
    texts = {name: schema.get(name) for name in ("title", "description")}
    notes = {name: text for name, text in texts.items() if isinstance(text, str)}
    return notes | ({"default": schema["default"]} if "default" in schema else {})


def _with_fields(form: Form, keywords: dict[str, Any], inner: _Inner) -> Form:
    # A field that matches a pattern is not an additional one, and the plain subset has no patterns.
    others = True if "patternProperties" in keywords else keywords.get("additionalProperties", True)
    rest = inner(others)
    return replace(
        form,
        fields={name: inner(schema) for name, schema in keywords.get("properties", {}).items()},
        required=list(keywords.get("required", ())),
        rest=None if rest is ANYTHING else rest,
    )


def _exactly_one(shape: Shape) -> Shape:
    """`oneOf` is served as `anyOf`. The difference matters only among forms of the same type."""
    open_types = [form.type for form in shape if form.enum is None]
    rule = "Only one of the alternatives may fit."
    return [
        replace(form, rules=[*form.rules, rule]) if open_types.count(form.type) > 1 else form
        for form in shape
    ]
