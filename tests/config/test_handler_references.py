import pytest

from counterfoil.ledger import ConfigError
from counterfoil.ledger.config.handlers import resolve
from counterfoil.producers import Client


@pytest.mark.parametrize(
    "parameters", ["", "args", "args, ctx", "a, _", "a, call: Context", "a, *, ctx", "a, n=1", "*a"]
)
def test_a_handler_takes_args_and_perhaps_a_context(bare, parameters):
    bare.handlers(f"def act({parameters}): ...")
    assert resolve("handlers:act", bare.folder).__name__ == "act"


@pytest.mark.parametrize("parameters", ["order, amount", "args, ctx, more", "*, order"])
def test_a_handler_that_takes_fields_is_unresolvable(bare, parameters):
    bare.handlers(f"def act({parameters}): ...")
    with pytest.raises(ConfigError, match="or use a Toolbox"):
        resolve("handlers:act", bare.folder)


def test_a_valkey_url_is_a_redis_url(server):
    with Client(url=server.url.replace("redis://", "valkey://")) as client:
        assert list(client.actions()) == []
