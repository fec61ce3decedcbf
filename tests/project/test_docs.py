"""The README and the manual: examples run, configs load, and links lead somewhere.

Each page gets a fresh `counterfoil init` project and a Redis server, and its blocks go in order:

- `python` blocks run as one script.
- A `yaml` block that has a key of the config must load as a config. Every `${NAME}` is set.
- A first line `# NAME.ext` saves the block, which may be `csv` too, as that file
  before anything loads or runs.
- A first line `# Excerpt...` marks a fragment: only its syntax and its imports of ours are checked.

The tutorial and the recipes are followed command by command, in `test_walkthroughs.py`.
"""

import ast
import asyncio
import functools
import re
import shlex
import subprocess
from itertools import pairwise
from pathlib import Path
from unittest.mock import Mock
from urllib.parse import unquote

import pytest

from counterfoil.ledger import ConfigError
from counterfoil.ledger.config.file import load_config
from counterfoil.ledger.config.schema import Config
from counterfoil.ledger.formats import strict_yaml
from counterfoil.ops.cli.app import load
from counterfoil.ops.cli.starter import init
from support.manual import PAGES, ROOT, WALKTHROUGHS, fenced, tokens

CONFIG_KEYS = {field.alias or name for name, field in Config.model_fields.items()}


def blocks(page):
    return [block for block in fenced(page) if block.language in ("python", "yaml", "csv")]


def is_config(block):
    documents = strict_yaml.parse(block.at_its_line)
    if block.is_excerpt or not documents or not isinstance(top := documents[0].value, dict):
        return False
    if block.file:
        return Path(block.file).name == "counterfoil.yaml"
    # A rule pack shares the keys `version` and `rules`, but its rules are not file names.
    rules = top.get("rules")
    is_pack = isinstance(rules, list) and any(isinstance(rule, dict) for rule in rules)
    return bool(top.keys() & CONFIG_KEYS - {"version"}) and not is_pack


def stand_in(name):
    if name.endswith("URL"):
        return (
            "redis://store.invalid" if re.search("REDIS|QUEUE", name) else "https://example.invalid"
        )
    return "c3RhbmRzLWluLWZvci1hLXNlY3JldC0wMTIzNDU2Nzg="  # Some providers' secrets are Base64.


def to_run(block):
    """All of an example, none of a file, and only the imports of ours from an excerpt."""
    tree = ast.parse(block.at_its_line)
    if block.is_excerpt:
        imports = (node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom))
        return "".join(f"{line}\n" for line in map(ast.unparse, imports) if " counterfoil" in line)
    return "" if block.file else block.text


def check_examples(page, project):
    found = blocks(page)
    asyncio.run(init(Mock(), project.folder))
    names = set(re.findall(r"\$\{(\w+)\}", "".join(block.text for block in found)))
    project.write(".env", "".join(f"{name}={stand_in(name)}\n" for name in names))
    for block in found:
        if block.file:
            project.write(block.file, block.text)
    script = ""
    for block in found:
        if block.language == "yaml" and is_config(block):
            load_config(project.write(f"{page.stem}-example.yaml", block.at_its_line))
        elif block.language == "python" and (source := to_run(block)):
            script += "\n" * (block.line - script.count("\n")) + source
    if script:
        example = project.write(f"{page.stem}_example.py", script)
        process = project.spawn(example, stderr=subprocess.STDOUT)
        output, _ = process.communicate(timeout=120)
        assert process.returncode == 0, output


@functools.cache
def anchors(page):
    titles = [after.content for at, after in pairwise(tokens(page)) if at.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    for token in tokens(page):
        link = token.attrs.get("href") or token.attrs.get("src")
        if link and not re.match(r"[a-z]+:", link):
            file, _, anchor = unquote(link).partition("#")
            target = page.parent / file if file else page
            if not target.exists() or (
                anchor and target.suffix == ".md" and anchor not in anchors(target)
            ):
                yield link


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p) and p not in WALKTHROUGHS], ids=lambda page: page.name
)
def test_the_examples_run_and_the_configs_load(page, project):
    check_examples(page, project)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    assert list(broken_links(page)) == []


def test_the_front_page_leads_to_every_page():
    front = ROOT / "docs/README.md"
    links = (token.attrs.get("href", "").partition("#")[0] for token in tokens(front))
    assert set(PAGES) - {(front.parent / link).resolve() for link in links} == {front}


def test_every_command_and_flag_that_a_page_shows_exists():
    shown = (b.text for page in PAGES for b in fenced(page) if b.language in ("sh", "console"))
    lines = re.findall(
        r"(?m)(?:^|[$|&] ) *counterfoil ([a-z].*)", "".join(shown).replace("\\\n", "")
    )
    assert len(lines) > 100
    for line in lines:
        name, *words = shlex.split(line.partition(" -- ")[0], comments=True)
        command = load(name)
        command = command.commands[words[0]] if hasattr(command, "commands") else command
        flags = {flag for param in command.params for flag in param.opts + param.secondary_opts}
        assert {word for word in words if word.startswith("--")} <= flags, line


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ("python\nx = 1\n1 / 0", r"(?s)line 5, .*ZeroDivisionError"),
        ("python\n# Excerpt\nfrom counterfoil.workers import Gone", "cannot import name 'Gone'"),
        ("yaml\nbudgets: [{id: a, limit: 1}]", "line 4: .*unknown key 'limit'"),
    ],
)
def test_a_wrong_example_is_caught(bare, tmp_path, block, message):
    (page := tmp_path / "page.md").write_text(f"# Title\n\n```{block}\n```\n")
    with pytest.raises((AssertionError, ConfigError), match=message):
        check_examples(page, bare)


def test_a_wrong_link_is_caught(tmp_path):
    (page := tmp_path / "page.md").write_text("# A `b`\n[1](#a-b) [2](page.md#c) ![3](gone.png)")
    assert list(broken_links(page)) == ["page.md#c", "gone.png"]
