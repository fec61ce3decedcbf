from contextlib import ExitStack

import pytest

from counterfoil.workers import Toolbox


@pytest.fixture
def make_tools(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with ExitStack() as exits:

        def make(**arguments):
            made = Toolbox(**{"url": "memory://", **arguments})
            exits.callback(made.close)
            return made

        yield make


@pytest.fixture
def tools(make_tools):
    return make_tools()
