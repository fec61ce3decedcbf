"""Random schemas and values, from so few names and numbers that they often fit each other."""

NAMES = ("a", "b", "$top")
SCALARS = (None, True, False, 0, 1, 1.0, 2.5, -1, "", "a", "ab")
TYPES = ("string", "integer", "number", "boolean", "null", "array", "object", "object")
DRAFTS = (
    "http://json-schema.org/draft-07/schema#",
    "https://json-schema.org/draft/2019-09/schema",
    "https://json-schema.org/draft/2020-12/schema",
)


def random_value(rng, depth=2):
    kind = rng.random() if depth else 1
    if kind < 0.3:
        return random_args(rng, depth)
    if kind < 0.5:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(3))]
    return rng.choice(SCALARS)


def random_args(rng, depth=3):
    return {name: random_value(rng, depth - 1) for name in rng.sample(NAMES, rng.randrange(4))}


def random_schema(rng):
    draft = rng.choice(DRAFTS)
    top = _part(rng, draft, 3, refs=("#/definitions/d",))
    top = top if isinstance(top, dict) else {"allOf": [top]}
    fields = {name: _part(rng, draft, 2, ("#", "#/definitions/d")) for name in rng.sample(NAMES, 2)}
    return {
        "$schema": draft,
        "properties": fields,
        **top,
        "definitions": {"d": _part(rng, draft, 2, refs=())},
    }


def _part(rng, draft, depth, refs):
    """`refs` are the references that cannot lead in a circle from here."""
    if rng.random() < 0.1:
        return rng.random() < 0.7

    def same_value():
        return _part(rng, draft, depth - 1, refs)

    def inner_value():
        return _part(rng, draft, depth - 1, ("#", "#/definitions/d"))

    def some(make):
        return lambda: [make() for _ in range(rng.randint(1, 3))]

    def names():
        return rng.sample(NAMES, rng.randint(1, 2))

    makers = {
        "type": lambda: rng.choice([rng.choice(TYPES), sorted(set(rng.sample(TYPES, 4)))]),
        "enum": lambda: [*rng.sample(SCALARS, 4), random_args(rng, 1)],
        "const": lambda: random_value(rng, 1),
        "required": names,
        "pattern": lambda: "^a",
        "format": lambda: "email",
        "multipleOf": lambda: 0.5,
        "description": lambda: rng.choice(NAMES),
        "default": lambda: random_value(rng, 1),
        rng.choice(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]): lambda: 1,
        rng.choice(["minLength", "maxLength", "minItems", "maxItems"]): lambda: rng.randrange(3),
    }
    if refs:
        makers["$ref"] = lambda: rng.choice(refs)
    if depth:
        makers |= dict.fromkeys(("allOf", "anyOf", "oneOf"), some(same_value))
        makers |= dict.fromkeys(("not", "if", "then", "else"), same_value)
        makers |= dict.fromkeys(("additionalProperties", "unevaluatedProperties"), inner_value)
        makers |= dict.fromkeys(("items", "additionalItems", "contains"), inner_value)
        makers["prefixItems" if draft == DRAFTS[-1] else "items"] = some(inner_value)
        makers["properties"] = lambda: {name: inner_value() for name in names()}
        makers["patternProperties"] = lambda: {"^[a$]": inner_value()}
        makers["dependentSchemas"] = lambda: {"a": same_value()}
    keywords = [*makers, "type", "type", *(["properties", "anyOf", "items"] if depth else [])]
    return {keyword: makers[keyword]() for keyword in rng.sample(keywords, rng.randint(1, 3))}
