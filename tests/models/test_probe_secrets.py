import asyncio
from unittest.mock import Mock

from counterfoil.ledger.config.schema import Config
from counterfoil.ops.cli.models.probe import probe

TOKEN = "q7Zk2LwX9vRt4NbY8mCd3FhJ"


def test_a_probe_does_not_print_a_secret_in_its_endpoint(monkeypatch, receiver):
    monkeypatch.setenv("PROBE_KEY", "probe-0123456789")
    out, endpoint = Mock(), f"{receiver.url}/v1/{TOKEN}"
    invocation = Mock(out=out, config=Config, tenant="default")
    asyncio.run(probe(invocation, endpoint=endpoint, key_env="PROBE_KEY", no_effort=True))
    assert receiver.seen[0].path == f"/v1/{TOKEN}"
    assert "/v1/[hidden]" in str(out.mock_calls) and TOKEN not in str(out.mock_calls)
