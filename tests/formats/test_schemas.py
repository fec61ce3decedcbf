"""A schema that pydantic or a JavaScript validator takes is loaded, with its standard meaning."""

import socket
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import Field, TypeAdapter

from counterfoil.ledger import InputError
from counterfoil.ledger.formats.schemas.schema import Schema

DRAFT_3, DRAFT_4, DRAFT_6, DRAFT_7 = (
    f"http://json-schema.org/draft-0{number}/schema#" for number in (3, 4, 6, 7)
)
DRAFT_2019, DRAFT_2020 = (
    f"https://json-schema.org/draft/{date}/schema" for date in ("2019-09", "2020-12")
)
CENTS = {"multipleOf": 0.01}
NUMBER, TEXT = {"type": "number"}, {"type": "string"}


def check(document, accepted, refused):
    schema = Schema(document)
    assert schema.problems(accepted, "args") == []
    problems = schema.problems(refused, "args")
    assert problems and "cannot be applied" not in problems[0]


def test_every_price_is_a_multiple_of_a_cent():
    schema = Schema(CENTS)
    prices = [*(cents / 100 for cents in range(-100, 3_000)), 123_456_789_012.34, 10**400, 1e308]
    assert [price for price in prices if schema.problems(price, "price")] == []


@pytest.mark.parametrize("amount", [19.995, 0.001, 1e-30, 0.1 + 0.2, 123_456_789_012.345])
def test_a_fraction_of_a_cent_is_refused_however_small(amount):
    assert Schema(CENTS).problems(amount, "price") == ["price must meet multipleOf: 0.01"]


@pytest.mark.parametrize("draft", [DRAFT_3, DRAFT_4, DRAFT_6, DRAFT_7, DRAFT_2019, DRAFT_2020])
def test_cents_and_patterns_mean_the_same_wherever_a_draft_is_named(draft):
    rules = {"divisibleBy": 0.01} if draft == DRAFT_3 else CENTS
    rules = rules | {"pattern": r"^\p{L}+$"}
    named_inside = {"properties": {"to": {"$schema": draft, **rules}}}
    named_at_the_top = {"$schema": draft, **rules, "properties": {"to": {"$ref": "#"}}}
    for document in (named_inside, named_at_the_top):
        check(document, {"to": 19.99}, {"to": 19.995})
        check(document, {"to": "Zoë"}, {"to": "Zoë\n"})


@pytest.mark.parametrize(
    ("pattern", "accepted", "refused"),
    [
        (r"^\p{Lu}\p{Script=Greek}+$", "Ζωή", "Zoe"),
        (r"^(?<year>\d{4})/\k<year>$", "2026/2026", "2026/2027"),
        (r"^\d+$", "42", "42\n"),
        (r"^\d+$", "42", "٤٢"),
        (r"^(?!0)\w+$", "a1", "é1"),
        (r"^.$", "😀", "\r"),
        (r"^[^]\u{1F600}$", "\n😀", "😀"),
        (r"(?<=^a+)b", "aab", "cab"),
        # JavaScript takes these only without its `u` flag.
        (r"^[\w-.]+$", "a-b.c", "a/b"),
        (r"^\d+\-\d+$", "1-2", "1-2\n"),
        (r"^{\d}$", "{1}", "{٤}"),
        (r"^\\A\d\:$", r"\A1:", r"\A٤:"),
        # pydantic takes these.
        (r"(?i)^eur$", "EUR", "EUR\n"),
        (r"\A[[:alpha:]]+\z", "abc", "ab1"),
        (r"^\pL\_\p{Greek}$", "a_ω", "a_b"),
        (r"^(?P<area>\d{3})$", "030", "030\n"),
        # Python takes these.
        (r"\A(?P<c>.)(?P=c)\Z", "aa", "ab"),
        (r"\Aab\Z", "ab", "AabZ"),
        (r"^a{,2}$", "aa", "aaa"),
        (r"^[]a]$", "]", "b"),
        pytest.param("^(" + "ab|" * 60_000 + "c)$", "c", "d", id="very long"),
    ],
)
def test_a_pattern_means_what_its_author_meant(pattern, accepted, refused):
    check({"pattern": pattern}, accepted, refused)


@pytest.mark.parametrize("closed", ["additionalProperties", "unevaluatedProperties"])
def test_field_names_are_matched_by_the_same_patterns(closed):
    document = {"patternProperties": {r"^\p{Lu}$": NUMBER, r"^(\d)\1$": True}, closed: False}
    for refused in ({"É": "1"}, {"é": 1}, {"É\n": 1}, {"٤٤": 1}):
        check(document, {"É": 1, "44": None}, refused)


@pytest.mark.parametrize(
    "applied",
    [
        lambda part: {"allOf": [part]},
        lambda part: {"anyOf": [part, {"properties": {"b": TEXT}}]},
        lambda part: {"if": part},
        lambda part: {"if": True, "then": part, "else": {"properties": {"b": True}}},
        lambda part: {"if": False, "else": part, "then": {"properties": {"b": True}}},
        lambda part: {"dependentSchemas": {"a": part, "c": {"properties": {"b": True}}}},
        lambda part: {"$ref": "#/$defs/part", "$defs": {"part": part}},
    ],
)
def test_a_field_is_evaluated_only_by_a_part_that_applies_and_fits(applied):
    document = applied({"properties": {"a": NUMBER}}) | {"unevaluatedProperties": False}
    check(document, {"a": 1}, {"a": 1, "b": 2})


@pytest.mark.parametrize(
    ("document", "accepted", "refused"),
    [
        # With no `$schema`, as Ajv, pydantic 1 and OpenAPI 3.0 write them.
        ({"items": [NUMBER, TEXT], "additionalItems": False}, [1, "a"], [1, "a", 2]),
        ({"dependencies": {"card": ["expiry"]}}, {"card": 1, "expiry": 2}, {"card": 1}),
        ({"minimum": 0, "exclusiveMinimum": True}, 0.5, 0),
        ({"minimum": 0, "exclusiveMinimum": True, "const": 2}, 2, 3),
        ({"$ref": "#n", "maximum": 5, "$defs": {"n": {"$id": "#n", **NUMBER}}}, 5, 6),
        ({"$schema": "http://json-schema.org/schema#", "items": [NUMBER]}, [1], ["1"]),
        # With one.
        ({"$schema": DRAFT_3, "extends": {"maximum": 5}}, 5, 6),
        ({"$schema": DRAFT_7, "items": False}, [], [1]),
        ({"$schema": DRAFT_7, "items": True, "additionalItems": False, "maxItems": 1}, [1], [1, 2]),
        (
            {
                "$schema": DRAFT_7,
                "dependencies": {"a": {"$ref": "#b"}, "c": ["d"]},
                "definitions": {"b": {"$id": "#b", "required": ["b"]}},
            },
            {"a": 1, "b": 2},
            {"a": 1},
        ),
        ({"$ref": "#id", "$defs": {"id": {"$anchor": "id", **NUMBER}}}, 1, "1"),
        (
            {
                "$id": "https://shop.example/order",
                "not": {"$id": "parts/", "$ref": "id"},
                "$defs": {"id": {"$id": "parts/id", **NUMBER}},
            },
            "1",
            1,
        ),
        (
            {
                "$id": "https://shop.example/prices",
                "$ref": "list",
                "$defs": {
                    "price": {"$dynamicAnchor": "item", **CENTS},
                    "list": {
                        "$id": "list",
                        "items": {"$dynamicRef": "#item"},
                        "$defs": {"anything": {"$dynamicAnchor": "item"}},
                    },
                },
            },
            [19.99],
            [19.995],
        ),
        ({"$ref": DRAFT_7}, {"type": "string"}, {"type": "text"}),
    ],
)
def test_older_drafts_and_references_keep_their_meaning(document, accepted, refused):
    check(document, accepted, refused)


def test_what_pydantic_writes_is_loaded():
    price = Annotated[float, Field(multiple_of=0.01)]
    name = Annotated[str, Field(pattern=r"^\p{L}+$")]
    document = TypeAdapter(dict[name, tuple[price, Decimal]]).json_schema()
    check(document, {"Zoë": [19.99, "10.50"]}, {"Zoë": [19.995, "10.50"]})


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"properties": {"to": {"pattern": "(a"}}}, r"pattern '\(a' is not a regular expression"),
        ({"$schema": DRAFT_4, "patternProperties": {"[a": {}}}, "not a regular expression"),
        ({"$ref": "#/parts/a", "parts": {"a": {"pattern": "(a"}}}, "not a regular expression"),
        ({"$ref": "#/required", "required": ["a"]}, "leads nowhere"),
        ({"$ref": "#/minimum/a", "minimum": 1}, "leads nowhere"),
        ({"$dynamicRef": "#absent"}, "leads nowhere"),
        ({"$ref": "#/parts/a", "parts": {"a": {"$ref": "#/parts/b"}}}, "leads nowhere"),
        ({"items": [{"type": "objet"}]}, "not a valid JSON Schema at items"),
        ({"$schema": DRAFT_2020, "items": [NUMBER]}, "not a valid JSON Schema at items"),
        ({"$schema": 7}, r"not a valid JSON Schema at \$schema"),
        ({"$id": "http://[", "items": {"$id": "a"}}, "not a valid JSON Schema"),
    ],
)
def test_a_mistake_is_named_when_the_schema_is_loaded(document, message):
    with pytest.raises(InputError, match=message):
        Schema(document)


def test_a_schema_that_is_nested_without_end_is_refused():
    document = {}
    for _ in range(2_000):
        document = {"not": document}
    with pytest.raises(InputError, match="nested too deeply"):
        Schema(document)


@pytest.mark.parametrize("keyword", ["$ref", "$dynamicRef"])
def test_a_reference_to_another_host_is_refused_and_never_fetched(keyword):
    with socket.create_server(("127.0.0.1", 0)) as host:
        address = f"http://127.0.0.1:{host.getsockname()[1]}"
        for document in (
            {keyword: f"{address}/order.json"},
            {keyword: f"{address}/://json-schema.org/"},
            {"$id": f"{address}/a.json", "items": {keyword: "b.json"}},
        ):
            with pytest.raises(InputError, match="leads nowhere"):
                Schema(document)
        host.setblocking(False)
        with pytest.raises(BlockingIOError):
            host.accept()


def test_a_reference_that_leads_in_a_circle_refuses_everything():
    (problem,) = Schema({"$ref": "#"}).problems({}, "args")
    assert "cannot be applied" in problem


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (False, "args.card is not allowed"),
        ({"pattern": "^a"}, "args.card must meet pattern: '^a'"),
        ({"enum": [1]}, "args.card must meet enum: [1]"),
        ({"allOf": [False]}, "args.card is not allowed"),
        (
            {"$schema": DRAFT_3, "type": "card"},
            "the schema cannot be applied to args (UnknownType)",
        ),
    ],
)
def test_a_problem_names_the_field_and_never_its_value(rules, message):
    draft = {"$schema": DRAFT_3} if "$schema" in str(rules) else {}
    schema = Schema({**draft, "properties": {"card": rules}})
    assert schema.problems({"card": "4242-secret"}, "args") == [message]
