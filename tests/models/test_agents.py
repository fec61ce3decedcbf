import pytest

from counterfoil.ledger.errors import InputError
from counterfoil.producers.models.agents import load_agent

OLLAMA = "model_selector: {provider: ollama, model: m}"


def definition(more):
    return f"---\nname: a\ndescription: d\n{more}\n---\nBody."


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name: a", "agent file must start with YAML frontmatter (---)"),
        ("---\nname: a", "frontmatter is not closed with a second '---'"),
        ("---\n- a\n---", "frontmatter must be a YAML mapping"),
        ("---\nname: a\nx: [\n---", "line 3: not valid YAML"),
        ("---\nname: a\n---", "schema validation failed: description: is required"),
        ("---\nname: b\ndescription: d\n---", "its name is 'b'"),
        (definition("privacy_policy: top"), "schema validation failed: privacy_policy"),
        (definition("loop_policy: {max_iterations: 0}"), "schema validation failed: loop_policy"),
        (definition("tools: 7"), "unsupported tools field type <class 'int'>"),
        (
            definition("write_authority: artifact-only\nrequires_primary_review: false"),
            "write_authority='artifact-only' requires requires_primary_review: true",
        ),
        (
            definition("model: a --- b\nrequires_primary_review: false"),
            "write_authority='none' req",
        ),
        (definition(OLLAMA), "provider=ollama agents must declare"),
        (definition(f"{OLLAMA}\ntools:"), "provider=ollama agents must declare"),
        (definition(f"{OLLAMA}\ntools: Read"), "provider=ollama agents must declare"),
        (definition("write_authority: none\ntools: Read, Edit"), "tools that write: Edit"),
        (definition("tools: ['Bash(rm:*)']"), "tools that write: Bash(rm:*)"),
    ],
)
def test_an_unsafe_or_broken_definition_is_refused_with_its_cause(bare, text, cause):
    path = bare.write("a.md", text)
    with pytest.raises(InputError) as raised:
        load_agent(path)
    assert str(raised.value).startswith(f"{path}: ") and cause in str(raised.value)


def test_an_agent_has_no_authority_and_needs_review_unless_it_says_otherwise(bare):
    windows = b"\xef\xbb\xbf" + definition("tools: Read, , Grep").replace("\n", "\r\n").encode()
    agent, warnings = load_agent(bare.write("a.md", windows))
    assert (agent.write_authority, agent.requires_primary_review) == ("none", True)
    assert (agent.tools, agent.instructions, warnings) == (("Read", "Grep"), "Body.", [])
    agent, warnings = load_agent(
        bare.write("a.md", definition("write_authority: full\ncolor: red"))
    )
    assert (agent.requires_primary_review, warnings) == (False, [])
    _, warnings = load_agent(bare.write("a.md", definition("tools: []\nprivacy_polcy: restricted")))
    assert warnings == ["The key 'privacy_polcy' is ignored. Did you mean 'privacy_policy'?"]


def test_agents_reports_every_file_and_exits_1_if_any_is_invalid(bare):
    assert bare.cli("agents").code == 2
    good = bare.write(".claude/agents/a.md", definition(f"{OLLAMA}\ntools: []"))
    bare.write(".claude/agents/b.md", b"\xff\x80")
    result = bare.cli("agents", "--json")
    assert (result.code, [record["valid"] for record in result.records]) == (1, [True, False])
    assert bare.cli("agents", good).code == 0
