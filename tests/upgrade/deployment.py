"""One release as it is installed on a machine: its config, its workers and its user's programs."""

import json
import sys
from collections import Counter
from pathlib import Path

from support.project import COUNTERFOIL, Project
from support.receiver import Reply
from support.signing import SECRET

TENANTS = ("paused", "attached")  # Each is named for the feature that closes it.
TESTS = Path(__file__).parents[1]
REPLIES = {
    "fail": Reply(422),
    "lose": Reply(500),
    "pend": Reply(body={"id": "re_1", "status": "pending"}),
    "hold": Reply(body={"id": "re_1", "status": "done"}, hold=True),
}


def answer(request):
    return REPLIES.get(request.json["fate"], Reply(body={"id": "re_1", "status": "done"}))


def effects_at(receiver):
    """A request that it turned down had no effect. One that got a 500 did have one."""
    requests = (seen.json for seen in list(receiver.seen))
    return Counter(request["order"] for request in requests if request["fate"] != "fail")


class Deployment(Project):
    def __init__(self, folder, url, receiver, *python_path):
        super().__init__(folder, url)
        self.env["PYTHONPATH"] = ":".join(map(str, [*python_path, TESTS]))
        self._receiver = receiver
        self.set_up()

    def set_up(self, **store):
        refund = {
            "id": "refund",
            "timeout": "8s",
            "approval": 'args.fate in ["ask", "approve", "cancel"]',
            "cost": {"usd": "args.amount"},
            "input_schema": {"type": "object", "properties": {"amount": {"type": "number"}}},
            "http": {"url": self._receiver.url, "receipt": "id", "pending": 'status == "pending"'},
        }
        trigger = {"event": "call_ended", "capability": "refund", "action_id": "{call.call_id}"}
        trigger["args"] = {"order": "{call.call_id}", "fate": "pay", "amount": 1.5}
        source = {"id": "calls", "provider": "retell", "tenant": "*", "secrets": [SECRET]}
        self.configure(
            refund,
            sources=[source | {"triggers": [trigger]}],
            budgets=[{"id": "all", "limits": {"usd": 1_000_000}}],
            store={"seal_key": str(self.folder.parent / "seal.key"), **store},
        )

    def _output(self, name):
        return self.exits.enter_context((self.folder / name).open("a"))

    def start_worker(self):
        process = self.spawn(COUNTERFOIL, "work", "--json", stderr=self._output("workers.log"))
        process.name = json.loads(process.stdout.readline())["worker"]
        return process

    def start_traffic(self, name, rounds=0):
        """Starts a program for each tenant."""
        return {
            tenant: self.spawn(
                *(sys.executable, TESTS / "upgrade/traffic.py", name, tenant, rounds),
                stdout=self._output(f"{tenant}.answers"),
                stderr=self._output(f"{tenant}.log"),
            )
            for tenant in TENANTS
        }

    def answers(self, tenant):
        lines = (self.folder / f"{tenant}.answers").read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines]

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def complaints(self):
        """Lists what its workers have logged as a warning or an error."""
        records = map(json.loads, self.log("workers").split("\n")[:-1])
        return [record for record in records if record["level"] != "info"]

    def succeeds(self, *arguments):
        result = self.cli(*arguments)
        assert result.code == 0, result.out + result.err
        return result

    def verifies_the_logs(self):
        for tenant in TENANTS:
            (verdict,) = self.succeeds("verify", "--tenant", tenant, "--json").records
            assert verdict["sealed"] > 1_000

    def finds_the_store_sound(self):
        self.verifies_the_logs()
        self.succeeds("rebuild", "--check", "--all-tenants")


def stop(*processes):
    for process in processes:
        process.terminate()
    assert [process.wait(60) for process in processes] == [0] * len(processes)
