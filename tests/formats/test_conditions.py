import itertools
import random

import pytest

from counterfoil.ledger import InputError
from counterfoil.ledger.formats.conditions import Condition
from counterfoil.ledger.formats.paths import MISSING

CONTEXT = {
    "env": {"name": "prod", "approvals": 2, "owner": None, "tags": ["eu", "pci"], "flag": "true"},
    "pr": "a title",
    "limit": 3,
    "a-1": 0,
}


@pytest.mark.parametrize(
    ("source", "truth"),
    [
        ("env.name == prod", True),
        ("env.name == Prod", False),
        ("env.name IN [dev, 'eu west', \"prod\"] AND TRUE", True),
        ("env.name Not In []", True),
        ("env.approvals == 2.0 and 1 == true", True),
        ("'2' == env.approvals", False),
        ("env.approvals>-1.5", True),
        ("env.owner == none and null == NONE", True),
        ("env.owner", False),
        ("a-1", False),
        ("'false'", True),
        ("'b' > 'a' and [1, 2] < [1, 3] and env.name > dev", True),
        ("'pci' in env.tags and env.tags.0 == eu and env.tags == [eu, pci]", True),
        ("true or false and false", True),
        ("(true or false) and false", False),
        ("env.approvals < limit and 3 == limit and 3 in [other, limit]", True),
        ("'limit' == limit", False),
        ("env.absent == 1", None),
        ("env.absent != env.absent", None),
        ("env.name > 1", None),
        ("env.owner < 1", None),
        ("'p' in env.name", None),
        ("'name' not in env", None),
    ],
)
def test_each_form_gives_its_truth(source, truth):
    assert Condition(source).test(CONTEXT) is truth


@pytest.mark.parametrize(
    ("source", "missing"),
    [
        ("approved", ["approved"]),
        ("approved != false", ["approved"]),
        ("env.name not in [c.absent]", ["c.absent"]),
        ("env.name not in blocked", ["blocked"]),
        ("env.approvals < quorum", ["quorum"]),
        ("[env.name, c.absent] != [prod, 1]", ["c.absent"]),
        ("[[1, c.absent]] <= [[1, d.absent]]", ["c.absent", "d.absent"]),
        ("env.name == dev or dev", ["dev"]),
    ],
)
def test_missing_data_never_decides_a_condition_and_is_named(source, missing):
    condition = Condition(source)
    assert (condition.test(CONTEXT), condition.missing(CONTEXT)) == (None, missing)


@pytest.mark.parametrize("source", ["env.flag == true", "false != env.flag", "env.flag in [true]"])
def test_a_flag_sent_as_text_is_undecided(source):
    assert Condition(source).test(CONTEXT) is None


@pytest.mark.parametrize("source", ["pr.title", "env.keys", "env.__class__", "limit.real"])
def test_python_attributes_are_out_of_reach(source):
    assert Condition(source).resolved(CONTEXT) == {source: MISSING}


def test_every_name_is_resolved_in_order_without_short_circuit():
    resolved = Condition("true or env.name == dev and x.y").resolved(CONTEXT)
    assert list(resolved.items()) == [("env.name", "prod"), ("dev", "dev"), ("x.y", MISSING)]


def test_values_too_deep_to_compare_are_undecided():
    context = {"a": [], "b": []}
    for _ in range(20_000):
        context = {name: [value] for name, value in context.items()}
    assert [Condition(source).test(context) for source in ("a == b", "a < b")] == [None, None]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("  ", "Empty when expression"),
        ("a = 1", "Cannot tokenize at 2: '= 1'"),
        ("a > .5", "Cannot tokenize at 4: '.5'"),
        ("a > 5.", "Cannot tokenize at 5: '.'"),
        ("a == 'open and more than twenty", 'Cannot tokenize at 5: "\'open and more than "'),
        (" a == ", "Unexpected end of expression: 'a =='"),
        ("(a", "Unexpected end of expression: '(a'"),
        ("(a b)", "Expected ), got 'b' in '(a b)'"),
        ("a not b", "Expected in, got 'b' in 'a not b'"),
        ("1 < a < 3", "Trailing tokens after expression: '1 < a < 3'"),
        ("a > 1e3", "Trailing tokens after expression: 'a > 1e3'"),
        ("NOT a", "Keyword 'NOT' is not an operand"),
        ("a in [1 2]", "Expected , or ] in list, got '2'"),
        ("a in [1,]", "Unexpected token ']' in 'a in [1,]'"),
        ("a == (1)", "Unexpected token '(' in 'a == (1)'"),
        ("(" * 33 + "a" + ")" * 33, "A condition may be nested at most 32 levels deep"),
        ("[" * 3_000, "A condition may be nested at most 32 levels deep"),
        ("a or " * 800 + "a", "A condition may have at most 4000 characters"),
    ],
    ids=lambda text: text[:24],
)
def test_a_syntax_error_says_what_is_wrong(source, message):
    with pytest.raises(InputError) as raised:
        Condition(source)
    assert str(raised.value) == message


# In this order `and` is the minimum and `or` the maximum.
RANKS = [False, None, True]
ATOMS = ["v.{}", "v.{} == 1", "v.{} != 0", "v.{} > 0.5", "v.{} in [1, one]", "v.{} not in [0]"]


def random_formula(rng, depth):
    """Its text, and its rank as a function of the ranks of a, b and c."""
    if depth == 0 or rng.random() < 0.25:
        name = rng.choice("abc")
        return rng.choice(ATOMS).format(name), lambda ranks: ranks[name]
    groups = [
        [random_formula(rng, depth - 1) for _ in range(rng.randint(1, 3))]
        for _ in range(rng.randint(1, 2))
    ]
    text = " or ".join(" and ".join(text for text, _ in group) for group in groups)
    return f"({text})", lambda ranks: max(min(rank(ranks) for _, rank in g) for g in groups)


def test_random_formulas_agree_with_the_three_valued_truth_tables():
    rng = random.Random(4)
    for _ in range(300):
        source, rank_of = random_formula(rng, 3)
        condition = Condition(source)
        for row in itertools.product(range(3), repeat=3):
            ranks = dict(zip("abc", row, strict=True))
            context = {"v": {name: rank // 2 for name, rank in ranks.items() if rank != 1}}
            assert condition.test(context) is RANKS[rank_of(ranks)], (source, context)
