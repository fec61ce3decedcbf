"""The commands on the manual's page about spreadsheets print what the page shows."""

import re
import shlex
from pathlib import Path

PAGE = (Path(__file__).parents[2] / "docs/spreadsheets.md").read_text()


def test_the_worked_examples_print_what_the_manual_shows(project):
    assert project.cli("init").code == 0
    for text, name in re.findall(r"```csv\n(# (\S+)\n.*?)```", PAGE, re.DOTALL):
        project.write(name, text)
    examples = re.findall(r"```console\n\$ counterfoil (.*?)\n(.*?)```", PAGE, re.DOTALL)
    results = [project.cli(*shlex.split(command)) for command, _ in examples]
    assert [result.out + result.err for result in results] == [shown for _, shown in examples]
    assert [result.code for result in results] == [0, 2, 1]
