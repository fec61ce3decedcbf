import pytest

from counterfoil.ledger import InputError
from counterfoil.ledger.config.rule_packs import load_pack

HEAD = "rulepack:\n  id: P\n  version: 1\n"
RULES = HEAD + "  rules:\n    - {id: A, priority: 1, when: a.b, action: STOP}\n    - "


def load(tmp_path, text):
    (path := tmp_path / "pack.yaml").write_text(text)
    return load_pack(path)


def test_rules_are_ordered_by_priority_and_then_id(tmp_path):
    pack = load(
        tmp_path,
        RULES + "{id: Z, priority: 0, when: true, action: ACCEPT, severity: LOW, note: ignored}\n"
        "    - {id: 7, priority: 1.0, when: a.c, action: DENY_ACTION}",
    )
    assert (pack.id, pack.version) == ("P", 1)
    assert [(r.id, r.when.source, r.severity, r.terminal, r.blocking) for r in pack.rules] == [
        ("Z", "true", "LOW", True, False),
        ("7", "a.c", "MEDIUM", False, True),
        ("A", "a.b", "MEDIUM", True, True),
    ]


@pytest.mark.parametrize("priority", ["'10'", "010"])
def test_a_quoted_or_padded_priority_is_its_number(tmp_path, priority):
    pack = load(tmp_path, RULES + f"{{id: B, priority: {priority}, when: a, action: STOP}}")
    assert [rule.priority for rule in pack.rules] == [1, 10]


def test_a_pack_may_have_no_rules(tmp_path):
    assert load(tmp_path, HEAD + "  description: none yet").rules == ()


def test_a_declared_action_of_ones_own_never_blocks(tmp_path):
    text = RULES + "{id: B, priority: 2, when: a, action: PAGE}\n  advisory_actions: [PAGE]"
    rule = load(tmp_path, text).rules[1]
    assert (rule.action, rule.blocking, rule.terminal) == ("PAGE", False, False)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", 1, "Missing top-level 'rulepack' object"),
        ("rulepack: [1]", 1, "Missing top-level 'rulepack' object"),
        ("rulepack: {version: 1}", 1, "Rule pack requires 'id'"),
        ("rulepack: {id: P}", 1, "Rule pack requires 'version'"),
        (HEAD + "  rule: []", 4, "Unknown key 'rule'. Did you mean 'rules'?"),
        (HEAD + "  checks: [{when: a}]", 4, "Unknown key 'checks'. Did you mean 'rules'?"),
        (HEAD + "rules: []", 4, "`rules` is outside the pack"),
        (HEAD + "  rules: {id: A}", 4, "`rules` must be a list"),
        (RULES + "text", 6, "Every rule requires an id"),
        (RULES + "{id: A}", 6, "Duplicate rule id: A"),
        (RULES + "{id: B, when: a}", 6, "Incomplete rule: B. Add priority, action."),
        (RULES + "{id: B, priority: high, when: a, action: STOP}", 6, "must be a plain number"),
        (RULES + "{id: B, priority: 1, when: [a], action: STOP}", 6, "must be a condition"),
        (RULES + "{id: B, priority: 1, when: a, action: [STOP]}", 6, "`action` must be text"),
        (RULES + "{id: B, priority: 1, when: a, action: reject}", 6, "Did you mean 'REJECT'?"),
        (RULES + "{id: B, priority: 1, when: a, action: STPO}", 6, "Did you mean 'STOP'?"),
        (RULES + "{id: B, priority: 1, when: a, action: FORBID}", 6, "unknown action 'FORBID'"),
        (
            RULES + "id: B\n      priority: 1\n      action: STOP\n      when: a ==",
            9,
            "Rule B: Unexpected end of expression: 'a =='",
        ),
    ],
)
def test_a_faulty_pack_is_refused_with_its_file_line_and_cause(tmp_path, text, line, cause):
    with pytest.raises(InputError) as raised:
        load(tmp_path, text)
    assert str(raised.value).startswith(f"{tmp_path / 'pack.yaml'}, line {line}: ")
    assert cause in str(raised.value)
