"""Agent definitions: Markdown files whose YAML front matter says what an agent may do."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any, Final, Literal

from pydantic import Field, ValidationError

from ...ledger.config.fields import Count, Section, Texts
from ...ledger.config.models import Authority, Privacy
from ...ledger.config.validation import explain
from ...ledger.errors import InputError, suggest
from ...ledger.formats import files, strict_yaml

AGENTS_FOLDER: Final = ".claude/agents"

_FENCE = re.compile(r"^---[ \t]*$", re.MULTILINE)
_WRITING_TOOLS = ("write", "edit", "multiedit", "notebookedit", "bash", "powershell", "*")
_SAFETY_KEYS = ("write_authority", "requires_primary_review", "privacy_policy", "model_selector")
_PLATFORMS = {"linux": "linux", "wsl": "linux", "macos": "darwin", "windows": "win32"}


class Selector(Section):
    provider: Literal["claude", "ollama", "openai"] = "claude"
    model: str | None = None


class LoopPolicy(Section):
    max_iterations: Count = 1


class Agent(Section):
    name: Annotated[str, Field(min_length=1)]
    description: str
    model: str | None = None
    tools: tuple[str, ...] | None = None  # With no list, a host may grant every tool.
    model_selector: Selector = Field(default_factory=Selector)
    skill_allowlist: Texts = ()
    hooks: Texts | dict[str, Any] = ()
    privacy_policy: Privacy = "internal"
    loop_policy: LoopPolicy = Field(default_factory=LoopPolicy)
    write_authority: Authority = "none"
    requires_primary_review: bool = True
    runtime_target: Literal["any", "linux", "macos", "windows", "wsl"] = "any"
    instructions: str = ""

    def why_not_runnable(self) -> str | None:
        selector = self.model_selector
        if selector.provider == "claude" or selector.model in (None, "", "auto"):
            return (
                f"Agent {self.name!r} names no model of the pool. "
                "Give it `model_selector: {provider: ollama, model: TAG}`."
            )
        if _PLATFORMS.get(self.runtime_target, sys.platform) != sys.platform:
            return f"Agent {self.name!r} runs on {self.runtime_target} only."
        return None


def find_agent(name: str, folder: Path) -> Agent:
    """Raises InputError if there is no such agent, or if its definition is not safe."""
    if not re.fullmatch(r"\w[\w.-]{0,199}", name):
        raise InputError(f"{name[:60]!r} is not an agent's name. Give its file's name, less `.md`.")
    if not (path := folder / f"{name}.md").is_file():
        hint = suggest(name, (found.stem for found in folder.glob("*.md")))
        raise InputError(f"No agent definition found at {path}. {hint}")
    return load_agent(path)[0]


def load_agent(path: Path) -> tuple[Agent, list[str]]:
    """Returns the agent and any warnings about it. Raises InputError if it is not safe to run."""
    text = files.read_text(path)
    try:
        given, body = _front_matter(text)
        agent = _validated(given, body)
        if broken := _broken_rule(agent, path):
            raise InputError(broken)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return agent, _warnings(agent, given)


def _front_matter(text: str) -> tuple[dict[str, Any], str]:
    text = text.lstrip("\n")
    if (opening := _FENCE.match(text)) is None:
        raise InputError("agent file must start with YAML frontmatter (---)")
    if (closing := _FENCE.search(text, opening.end())) is None:
        raise InputError("frontmatter is not closed with a second '---'")
    documents = strict_yaml.parse(text[opening.end() : closing.start()])
    if len(documents) != 1 or not isinstance(documents[0].value, dict):
        raise InputError("frontmatter must be a YAML mapping")
    return documents[0].value, text[closing.end() :].strip()


def _validated(given: dict[str, Any], body: str) -> Agent:
    known = {key: value for key, value in given.items() if key in Agent.model_fields}
    if known.get("requires_primary_review") is None:
        known["requires_primary_review"] = known.get("write_authority") != "full"
    tools = given.get("tools")
    if isinstance(tools, str | list):
        items = tools.split(",") if isinstance(tools, str) else tools
        known["tools"] = [name for item in items if (name := str(item).strip())]
    elif tools is not None:
        raise InputError(f"unsupported tools field type {type(tools)}")
    try:
        return Agent.model_validate(known | {"instructions": body})
    except ValidationError as error:
        raise InputError(f"schema validation failed: {explain(error)}") from None


def _broken_rule(agent: Agent, path: Path) -> str | None:
    authority, provider = agent.write_authority, agent.model_selector.provider
    if authority != "full" and not agent.requires_primary_review:
        return f"write_authority='{authority}' requires requires_primary_review: true"
    if provider != "claude" and agent.tools != ():
        return (
            f"provider={provider} agents must declare `tools: []`, "
            "since a host may read anything else as every tool"
        )
    named = (tool for tool in agent.tools or () if tool.partition("(")[0].lower() in _WRITING_TOOLS)
    if authority == "none" and (writing := ", ".join(named)):
        return (
            f"write_authority='none' (the default) does not allow tools that write: {writing}. "
            "Remove them, or declare the authority"
        )
    if agent.name != path.stem:
        return f"its name is {agent.name[:60]!r}, and its file's is {path.stem!r}. Make them equal"
    return None


def _warnings(agent: Agent, given: dict[str, Any]) -> list[str]:
    warnings = [
        f"The key {key!r} is ignored. {hint}"
        for key in given
        if key not in Agent.model_fields and (hint := suggest(key, _SAFETY_KEYS)).endswith("?")
    ]
    if agent.tools is None and agent.write_authority != "full":
        warnings.append("It lists no `tools`, so a host may grant it tools that write.")
    return warnings
