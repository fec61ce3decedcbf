"""Decides a log's admissions again under another config. It reads the store, and nothing else.

The other world keeps its own budgets and runs. An action that it admits ends as the real one did;
one that the real world refused has no ending, so its cost stays held. A Toolbox's tools are in no
file, so it takes them from the log.
"""

from collections.abc import AsyncIterator, Callable
from typing import Any, Final, Literal

from ...ledger.config.capabilities import Capability
from ...ledger.config.file import config_from
from ...ledger.config.handlers import Build, Builds
from ...ledger.config.schema import Config
from ...ledger.config.tools import applicable_tools, is_tool, with_tools
from ...ledger.events.bodies import Body, body_key
from ...ledger.events.envelope import Draft, Entry, Fact, Type
from ...ledger.store.indexes import Range
from ...ledger.store.log import Snapshot
from ...projections.actions import costs
from ...projections.actions.state import FINAL, ActionState
from ...projections.commands import Board, NotLoaded, View, Wants
from ...projections.config.state import CONFIG_SUBJECT
from ...projections.engine.memory import Memory
from ...projections.ledger import TenantLedger
from ...projections.limits import budgets
from ...projections.queries.records import Record
from ...projections.runs import limits
from ..actions.admission import Submit
from ..actions.origins import stored_args
from ..actions.validation import screen
from ..requests import Request

Outcome = Literal["allowed", "held", "refused", "undecidable"]

_STEP: Final = 2_000
_ADMISSIONS: Final = (Type.ADMITTED, Type.REFUSED)
_NEED_BODIES: Final = (*_ADMISSIONS, Type.CONFIG_LOADED)
_COPIED: Final = ("run", "usage", "cache")


class Redecision(Record):
    """`held` means for approval. `undecidable` means that its args have been erased."""

    seq: int
    action_id: str
    capability: str
    was: Outcome
    would_be: Outcome
    reason: str | None
    detail: str | None

    @property
    def changed(self) -> bool:
        return self.was != self.would_be


class _Unimported(Builds):
    """Importing a handler runs its module, so every handler is taken to be there."""

    def of(self, capability: Capability) -> Build:
        return (
            Build("ready", capability.handler)
            if capability.handler
            else super().of(capability.model_copy(update={"reconcile": None}))
        )


async def redecide(
    tenant: TenantLedger, config: Config, progress: Callable[[int, int], None]
) -> AsyncIterator[list[Redecision]]:
    world, head = _OtherWorld(tenant.name, config), await tenant.head()
    for after in range(0, head, _STEP):
        entries = await tenant.log.entries(after, min(_STEP, head - after))
        keys = {e.seq: body_key(e.fact.body_digest) for e in entries if e.fact.type in _NEED_BODIES}
        bodies = await tenant.log.bodies(list(keys.values()))
        found = []
        for entry in entries:
            if entry.seq not in keys:
                world.follow(entry)
            elif entry.fact.type == Type.CONFIG_LOADED:
                if entry.fact.subject == CONFIG_SUBJECT and (body := bodies[keys[entry.seq]]):
                    world.learn_tools(body.content()["config"])
            elif redecision := world.admit(entry, bodies[keys[entry.seq]]):
                found.append(redecision)
        progress(entries[-1].seq, head)
        yield found


def _outcome(type_: str, data: dict[str, Any]) -> Outcome:
    if type_ == Type.REFUSED:
        return "refused"
    return "held" if data.get("approval") else "allowed"


class _OtherWorld:
    def __init__(self, tenant: str, config: Config) -> None:
        self._tenant = tenant
        self._given = self._config = config
        self._tools: dict[str, dict[str, Any]] = {}
        self._builds = _Unimported(config.folder)
        self._memory = Memory()

    def learn_tools(self, logged: dict[str, Any]) -> None:
        """As in a Toolbox, an entry with a tool's id and no executor overrides its options."""
        found = {e["id"]: e for e in logged.get("capabilities", ()) if is_tool(e.get("handler"))}
        if (tools := self._tools | found) == self._tools:
            return
        self._tools, given = tools, self._given
        document = with_tools(given.document or {}, applicable_tools(given, tools).values())
        self._config = config_from(document, given.folder)

    def admit(self, entry: Entry, body: Body | None) -> Redecision | None:
        fact, action_id = entry.fact, entry.fact.subject.partition(":")[2]
        was = would_be = _outcome(fact.type, fact.data)
        reason, detail = fact.data.get("reason"), None
        existing: ActionState | None = self._memory.state(fact.subject)
        if existing is not None and existing.status != "refused":
            return None  # Here the id is taken, so this would have been a repeat.
        if body is None or fact.data.get("foregone") or reason == "handler_unresolvable":
            would_be = was if body else "undecidable"
            self._keep(entry)
        else:
            events = self._decide(entry, action_id, body.content())
            own = next(event for event in events if event.subject.startswith("action:"))
            would_be, reason = _outcome(own.type, own.data), own.data.get("reason")
            detail = own.body.content().get("detail") if own.body else None
            for event in events:
                self._memory.apply(entry.seq, Fact(*event[:4], ""))
        return Redecision(
            seq=entry.seq,
            action_id=action_id,
            capability=fact.data["capability"],
            was=was,
            would_be=would_be,
            reason=reason,
            detail=detail,
        )

    def _decide(self, entry: Entry, action_id: str, content: dict[str, Any]) -> list[Draft]:
        data = entry.fact.data
        request = Request(
            data["capability"],
            stored_args(content),
            None if data.get("reason") == "action_id_missing" else action_id,
            data.get("run"),
            dependencies=content.get("dependencies"),
        )
        screened = screen(request, self._tenant, self._config, self._builds)
        command = Submit(screened, self._tenant, self._config, entry.fact.actor, b"")
        wants = Wants()
        command.wants(wants, data["time"])
        while True:
            try:
                return command.decide(self._view(wants, data["time"]))
            except NotLoaded as missed:
                missed.want(wants)

    def _view(self, wants: Wants, now_us: int) -> View:
        memory = self._memory
        snapshot = Snapshot(
            now_us,
            0,
            memory.fields(wants.fields | wants.guesses.keys() | wants.counters),
            dict.fromkeys(wants.bodies, Body.of({})),  # Only a cached output is asked for.
            [
                memory.items(Range(index, most, reverse=True))
                for index, most in wants.indexes.items()
            ],
        )
        return View(Board(snapshot, wants.indexes, {}, guessed=False), now_us)

    def _holds(self, capability: str, run: str, cost: Any, now_us: int) -> dict[str, int]:
        lines = budgets.lines(self._config.budgets_over(self._tenant, capability), now_us)
        return budgets.hold(lines, cost) | (limits.hold(run, cost) if run else {})

    def _keep(self, entry: Entry) -> None:
        """As it was decided, with its cost moved to this world's budgets."""
        data, run = dict(entry.fact.data), entry.fact.data.get("run", "")
        if entry.fact.type == Type.ADMITTED:
            data["counts"] = self._holds(
                data["capability"], run, data.get("cost", {}), data["time"]
            )
            data["counts"] |= limits.one_call(run) if run else {}
        self._memory.apply(entry.seq, entry.fact._replace(data=data))

    def follow(self, entry: Entry) -> None:
        fact = entry.fact
        kind = fact.subject.partition(":")[0]
        if kind in _COPIED and fact.type != Type.ERASED:
            self._memory.apply(entry.seq, fact)
            return
        action: ActionState | None = self._memory.state(fact.subject) if kind == "action" else None
        if action is None:
            return
        usage = fact.data.get("usage", {})
        if fact.type == Type.RETRIED and action.status == "failed":
            counts = self._holds(action.capability, action.run, action.cost, entry.at_us)
        elif action.status in FINAL:
            return
        elif fact.type == Type.SUCCEEDED:
            counts = costs.settled(action, usage)
        elif fact.type in (Type.FAILED, Type.CANCELLED):
            counts = budgets.release(action.holds) | costs.billed(action, usage)
        else:
            if fact.type == Type.REQUEUED:  # Here it may never have been dispatched.
                self._memory.count(fact._replace(data={"counts": costs.billed(action, usage)}))
            return
        self._memory.apply(entry.seq, fact._replace(data=fact.data | {"counts": counts}))
