import gc
import logging
import os
import signal

import pytest
from hypothesis import settings

from counterfoil.ops.bench.local_server import LocalServer
from support.project import Project
from support.receiver import Receiver

# Property tests try the same examples in every run.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

collect_ignore = ["mcp_reference"]  # `make test-mcp` runs those, since they install servers.


def pytest_addoption(parser):
    parser.addoption("--cold", action="store_true", help="start every command without a fork")
    parser.addoption("--sweep", action="store_true", help="give the random tests all their seeds")


def pytest_configure(config):
    Project.cold = config.getoption("--cold")
    config.addinivalue_line("markers", "sweep: a further seed, which runs only with --sweep")
    # A shell's background job ignores SIGINT, and so would every command that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--sweep"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("sweep")])
        items[:] = [item for item in items if not item.get_closest_marker("sweep")]


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported stays for good, so the garbage collector need never search it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith("COUNTERFOIL_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def _loggers_as_they_were():
    """A command that runs in this process points them at a stream which closes with its test."""
    names = ("counterfoil", "counterfoil.activity", "uvicorn", "asyncio")
    before = [
        (one, [*one.handlers], one.propagate, one.level) for one in map(logging.getLogger, names)
    ]
    yield
    for logger, handlers, propagate, level in before:
        logger.handlers, logger.propagate = handlers, propagate
        logger.setLevel(level)


@pytest.fixture
def server(tmp_path):
    with LocalServer(tmp_path / "redis") as running:
        yield running


@pytest.fixture
def receiver():
    running = Receiver()
    yield running
    running.close()


@pytest.fixture
def project(tmp_path, server):
    """A project on a Redis server of its own."""
    made = Project(tmp_path / "project", server.url)
    with made.exits:
        yield made


@pytest.fixture
def bare(tmp_path):
    """A project with no URL: it gets the embedded store, if it needs one."""
    made = Project(tmp_path / "bare")
    with made.exits:
        yield made


@pytest.fixture
def api(shop):
    """The HTTP API of the project `shop`, which each folder configures for itself."""
    from support.api import Api  # A run that needs no API is spared its slow imports.

    return Api(shop)
