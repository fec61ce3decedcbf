from contextlib import ExitStack

import psycopg
import pytest

from counterfoil.ops.bench.environments import start_postgres
from history.shop import Shop


@pytest.fixture(scope="session")
def postgres():
    with ExitStack() as exits:
        yield start_postgres(exits)


@pytest.fixture
def any_history(request, tmp_path):
    def empty(database):
        if database == "sqlite":
            return f"sqlite:///{tmp_path}/history/history.db"
        url = request.getfixturevalue("postgres")
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("DROP SCHEMA IF EXISTS counterfoil CASCADE")
        return url

    return empty


@pytest.fixture(params=["sqlite", "postgres"])
def history_url(request, any_history):
    """Every test that takes this runs on both databases."""
    return any_history(request.param)


@pytest.fixture
def shop(project, server, history_url):
    return Shop(project, server, history_url)


@pytest.fixture
def local(project, server, tmp_path):
    """The same project, for a test that does not depend on the kind of database."""
    return Shop(project, server, f"sqlite:///{tmp_path}/history.db")
