import pytest

PACK = """\
rulepack:
  id: SHIP
  version: "3"
  rules:
    - {id: S-1, priority: 1, when: build.failures > 0, action: REJECT, severity: HIGH}
    - {id: S-2, priority: 2, when: build.stage == ready, action: ACCEPT}
    - {id: S-3, priority: 3, when: build.stage == abandoned, action: STOP}
"""


@pytest.fixture
def try_pack(bare):
    def run(context, *more, pack=PACK):
        bare.write("pack.yaml", pack)
        return bare.cli("evaluate-rules", "pack.yaml", "--context", "-", *more, stdin=context)

    return run


def test_an_accepted_context_passes_with_no_config_or_store(bare, try_pack):
    assert try_pack(b"build: {failures: 0, stage: ready}") == (
        0,
        "DECISION ACCEPT [MEDIUM] by S-2 of SHIP\n"
        "  MATCHED S-2: build.stage == ready\n"
        "    build.stage = 'ready'\n"
        "    ready = 'ready'\n",
        "",
    )
    assert [path.name for path in bare.folder.iterdir()] == ["pack.yaml"]


def test_an_undecided_blocking_rule_ahead_of_the_match_fails_and_names_the_data(try_pack):
    result = try_pack(b'{"build": {"stage": "ready"}}', "--json")
    assert result.code == 1
    assert result.records == [
        {
            "pack": "SHIP",
            "matched": True,
            "rule": "S-2",
            "action": "ACCEPT",
            "severity": "MEDIUM",
            "terminal": True,
            "blocking": False,
            "unknown": ["S-1"],
            "trace": [
                {
                    "rule": "S-1",
                    "when": "build.failures > 0",
                    "resolved": {"build.failures": "UNKNOWN"},
                    "result": "UNKNOWN",
                    "missing": ["build.failures"],
                },
                {
                    "rule": "S-2",
                    "when": "build.stage == ready",
                    "resolved": {"build.stage": "ready", "ready": "ready"},
                    "result": True,
                },
            ],
            "passed": False,
            "missing": ["build.failures"],
            "detail": "Rule SHIP/S-1 (REJECT) cannot be decided without build.failures.",
        }
    ]


def test_no_match_fails_and_lists_the_undecided_rules(try_pack):
    result = try_pack(b"build: {failures: several}")
    assert (result.code, result.out) == (
        1,
        "DECISION none: no rule matched in SHIP\n"
        "  UNKNOWN (3): context did not supply:\n"
        "    S-1: \n"
        "    S-2: build.stage\n"
        "    S-3: build.stage\n",
    )
    assert "check the types of build.failures" in result.err


def test_an_empty_context_fails(try_pack):
    result = try_pack(b"")
    assert result.code == 1 and "The context is empty" in result.err


@pytest.mark.parametrize(
    ("context", "pack", "message"),
    [
        (b"[1]", PACK, "standard input, line 1: a context is one object"),
        (b'{"a": 1,\n"b" 2}', PACK, "standard input, line 2: not valid JSON"),
        (b"a: 1", PACK.replace("STOP", "stop"), "pack.yaml, line 7: Rule S-3: unknown action"),
    ],
    ids=["list", "broken", "misspelt"],
)
def test_an_unusable_file_exits_2_with_line_and_cause(try_pack, context, pack, message):
    result = try_pack(context, pack=pack)
    assert (result.code, result.out) == (2, "") and message in result.err
