"""A provider is one new file and one line in the registry, as the manual says."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAM = """
import hmac
from counterfoil import BadSignature, Client, verify

body = b'{"type": "order.paid", "id": "e1"}'
headers = {"X-Acme-Signature": hmac.new(b"secret", body, "sha256").hexdigest()}
verify("acme", secrets=["secret"], url="", headers=headers, body=body)
with Client("counterfoil.yaml", "memory://") as client:
    for sent in (body, body, body + b" "):
        try:
            webhook = client.receive("shop", headers=headers, body=sent)
            print(webhook.event, webhook.duplicate)
        except BadSignature:
            print("refused")
"""


def test_the_manuals_provider_receives_a_signed_webhook_with_one_line_in_the_registry(tmp_path):
    package = shutil.copytree(ROOT / "front_door", tmp_path / "counterfoil")
    for folder in ("ledger", "projections", "producers"):
        shutil.copytree(ROOT / folder, package / folder)
    manual = (ROOT / "docs/providers.md").read_text()
    module = re.search(r"# acme.py\n(.*?)```", manual, re.DOTALL)[1]
    (package / "producers/webhooks/providers/acme.py").write_text(module)
    registry = package / "ledger/config/providers.py"
    registry.write_text(registry.read_text().replace('"standard",', '"standard",\n    "acme",'))
    config = "sources: [{id: shop, provider: acme, secrets: [secret]}]"
    (tmp_path / "counterfoil.yaml").write_text(config)

    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    command = [sys.executable, "-c", PROGRAM]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert done.stdout.splitlines() == ["order.paid False", "order.paid True", "refused"], (
        done.stderr
    )
