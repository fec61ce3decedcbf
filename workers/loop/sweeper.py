"""Finds what is overdue: lost tokens, lapsed leases, expired actions and look-ups that are due.

Every worker sweeps, so no process is special. If two find the same thing, only one commit lands.
`agenda.py` decides which tenants are swept when.
"""

import asyncio
import logging
import math
import time
from collections.abc import Sequence
from contextlib import suppress

from ...ledger.config.capabilities import Capability
from ...ledger.errors import StoreError, StoreUnavailable
from ...ledger.formats.units import SECOND
from ...ledger.queue import Token
from ...ledger.store.indexes import Item, Range
from ...ledger.store.log import Snapshot
from ...projections.actions.indexes import Indexes
from ...projections.actions.reports import Expire, LoseLease
from ...projections.actions.state import action_subject
from ...projections.commands import Command
from ...projections.gates.dispatch import Dispatch
from ...projections.ledger import Ledger, TenantLedger
from ...projections.queries.due import gate_fields, may_start_by, startable
from ..actions.capacity import Capacity
from ..actions.lookups import LookUps
from ..actions.lost_reports import LostReports
from .agenda import Agenda
from .copier import Copier
from .parked_work import LEFT_TO_WAKE, ParkedWork, parked_of
from .sealer import Sealer

logger = logging.getLogger("counterfoil")

_PAUSE_SECONDS = 0.2
_POLL_SECONDS = 1.0  # How often it looks at work whose time it cannot know, such as a lease's end.
_AFTER_A_FAULT_SECONDS = 5.0
_RESCAN_SECONDS = 60
_PAGE = 500
_BRIEF_WAIT_US = 5_000_000  # A burst that left for so short a wait would leave most of its work.
_YOUNG_LEASE_US = 200_000  # Most attempts end sooner than this, so their leases are not checked.


class Sweeper:
    def __init__(
        self,
        ledger: Ledger,
        worker: str,
        capacity: Capacity,
        performed: Sequence[Capability],
        look_ups: Sequence[LookUps],
        only_tenant: str | None = None,
    ) -> None:
        self.swept_at = time.monotonic()
        # Before this time on the monotonic clock, no attempt is given up as lost.
        self.judge_leases_from = 0.0
        self._ledger = ledger
        self._worker = worker
        self._only_tenant = only_tenant
        self._performed = performed
        self._disabled = [c for c in ledger.config.capabilities if not c.enabled]
        self._gate_fields = {field for one in performed for field in gate_fields(one)}
        self._look_ups = look_ups
        self._lost_reports = LostReports(worker, capacity)
        self._parked = ParkedWork(worker, performed)
        self._sealer = Sealer(ledger.store)
        self._copier = Copier()
        self._agenda = Agenda()
        self._last_notice, self._heard_at = b"0", -math.inf
        self._tenants: list[str] = []
        self._rescan_at = time.monotonic() + _RESCAN_SECONDS
        self._oldest_due: dict[str, dict[Token, Item]] = {}
        self._due = [Range(Indexes.due(capability.id)) for capability in performed]
        self._sweeping: dict[str, asyncio.Task[None]] = {}
        self._complaints: dict[str, str] = {}
        self._last_with_work = ""

    async def run(self) -> None:
        hearing = [] if self._only_tenant else [asyncio.create_task(self._hear_notices())]
        try:
            while True:
                with suppress(StoreError):  # The renewal of the lease reports an outage.
                    await self._next_tenants()
                await asyncio.sleep(_PAUSE_SECONDS)
        finally:
            self._sealer.stop()
            self._copier.stop()
            for task in (*hearing, *self._sweeping.values()):
                task.cancel()

    async def _next_tenants(self) -> None:
        if self._agenda.round_is_over:
            await self._begin_round()
        now = time.monotonic()
        for name in self._agenda.take(now, notices_work=now - self._heard_at < _POLL_SECONDS):
            # Each has a task of its own, so that a tenant that is being rebuilt holds up no other.
            if name in self._sweeping:
                self._agenda.revisit(name, now)
            else:
                self._sweeping[name] = asyncio.create_task(self._sweep_safely(name))
        self.swept_at = time.monotonic()

    async def _begin_round(self) -> None:
        if rescan := time.monotonic() > self._rescan_at:
            self._rescan_at = time.monotonic() + _RESCAN_SECONDS
        names = await self._ledger.store.tenants(rescan=rescan)
        if self._ledger.store.history:  # A flushed store lists none, and they must be reported.
            names = self._tenants = sorted({*names, *self._tenants})
        self._agenda.begin_round(name for name in names if self._only_tenant in (None, name))

    async def _hear_notices(self) -> None:
        """It has a task of its own, so that the sweeps do not wait for a queue that hangs."""
        while True:
            with suppress(StoreError):
                cursor, names = await self._ledger.store.changes.since(self._last_notice)
                self._last_notice, self._heard_at = cursor, time.monotonic()
                self._agenda.changed(names, self._heard_at)
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _sweep_safely(self, name: str) -> None:
        try:
            await self.sweep(self._ledger.tenant(name))
            self._complaints.pop(name, None)
        except StoreUnavailable:
            self._agenda.revisit(name, time.monotonic() + _POLL_SECONDS)
        except Exception as error:
            self._agenda.revisit(name, time.monotonic() + _AFTER_A_FAULT_SECONDS)
            self._complain(name, error)
        finally:
            del self._sweeping[name]

    def _complain(self, name: str, error: Exception) -> None:
        if self._complaints.get(name) != str(error):
            self._complaints[name] = str(error)
            trace = None if isinstance(error, StoreError) else error
            logger.error("Cannot sweep tenant %r: %s", name, error, exc_info=trace)

    async def finds_work(self, *, within_us: int) -> bool:
        """Sweeps tenants until one has work that is due, or that may fall due within that time.

        A worker that is to stop when it is idle asks this. False means that all have been swept.
        """
        names = await self._ledger.store.tenants()
        for name in sorted(names, key=lambda name: name != self._last_with_work):
            tenant = self._ledger.tenant(name)
            try:
                if await self._expects_work(tenant, within_us) or await self.sweep(tenant):
                    self._last_with_work = name
                    return True
                await self._sealer.finish()
                await self._copier.finish()
            except StoreUnavailable:
                raise
            except Exception as error:  # A damaged tenant must not keep the worker for ever.
                self._complain(name, error)
        return False

    async def _expects_work(self, tenant: TenantLedger, within_us: int) -> bool:
        """Paused work does not count, since a resume issues its tokens."""
        expiry = Range(Indexes.EXPIRY, until_us=tenant.log.about_now_us() + within_us)
        looks = [Range(one.name) for look_ups in self._look_ups for one in look_ups.due(0)]
        others = [Range(Indexes.LEASES), expiry, *looks] if within_us else []
        snapshot = await tenant.read(list(self._gate_fields), (), [*self._due, *others])
        for capability, items in zip(self._performed, snapshot.ranges, strict=False):
            if items and (wait_us := within_us or (capability.rate and _BRIEF_WAIT_US)):
                by_us = snapshot.now_us + wait_us
                if may_start_by(capability, snapshot, items[0], tenant.config.notifying, by_us):
                    return True
        return any(snapshot.ranges[len(self._due) :])

    async def sweep(self, tenant: TenantLedger) -> bool:
        """Deals with what is overdue in one tenant, and says whether there was any."""
        now_us = tenant.log.about_now_us()
        leases = Range(Indexes.LEASES, _PAGE, until_us=now_us - _YOUNG_LEASE_US)
        expiry = Range(Indexes.EXPIRY, _PAGE, until_us=now_us)
        looks = {look_ups: look_ups.due(now_us) for look_ups in self._look_ups}
        timed = [leases, expiry, *(range_ for pair in looks.values() for range_ in pair)]
        to_retime = self._parked.to_retime(tenant)
        ranges = [LEFT_TO_WAKE, *to_retime, *timed, *(Range(range_.name) for range_ in timed)]
        fields = [*self._gate_fields, LostReports.FIELD]
        snapshot = await tenant.read(fields, (), [*ranges, *self._due])
        self._sealer.saw(tenant.log, snapshot.head)
        self._copier.saw(tenant, snapshot.head)
        found = dict(zip(ranges, snapshot.ranges, strict=False))
        oldest_due = snapshot.ranges[len(ranges) :]

        any_due = await self._issue_tokens(tenant, snapshot, oldest_due)
        for look_ups, pair in looks.items():
            for item in (item for range_ in pair for item in found[range_]):
                look_ups.begin(tenant, item.rest)
                any_due = True
        commands: list[Command] = [
            Expire(action_subject(item.rest), self._worker) for item in found[expiry]
        ]
        commands += await self._lost_leases(tenant, leases, found[leases], snapshot.now_us)
        commands += await self._cancellations(tenant)
        commands += await self._lost_reports.commands(tenant, snapshot)
        results = await tenant.run_all(commands)
        any_due |= await self._parked.wake_the_rest(tenant, found[LEFT_TO_WAKE])
        if to_retime:
            any_due |= await self._parked.retime(tenant, found)
        any_due |= any(decided.events for decided in results)

        waits_us = [items[0].time_us - now_us for items in oldest_due if items]
        waits_us += [
            first.time_us - (range_.until_us or 0)
            for range_ in timed
            for first in found[Range(range_.name)]
        ]
        self._plan_next_sweep(tenant, snapshot.head, [0] if any_due else waits_us)
        return any_due

    def _plan_next_sweep(self, tenant: TenantLedger, head: int, waits_us: Sequence[int]) -> None:
        """A wait below zero is for work that is overdue, and that something else holds back."""
        now = time.monotonic()
        times = [
            now + (wait_us / SECOND if wait_us >= 0 else _POLL_SECONDS) for wait_us in waits_us
        ]
        times += (self._sealer.next_at(tenant.name, head), self._copier.next_at(tenant, head))
        if self._lost_reports.has_suspects(tenant.name):
            times.append(now + _POLL_SECONDS)
        self._agenda.revisit(tenant.name, max(now, min(times)))

    async def _issue_tokens(
        self, tenant: TenantLedger, snapshot: Snapshot, oldest_due: Sequence[list[Item]]
    ) -> bool:
        """Issues a token wherever an action could start, and says whether any could."""
        before = self._oldest_due.pop(tenant.name, {})
        oldest = {
            Token(tenant.name, capability.id, self._only_tenant is not None): due[0]
            for capability, due in zip(self._performed, oldest_due, strict=True)
            if due and startable(capability, snapshot, due, tenant.config.notifying)
        }
        if oldest:
            self._oldest_due[tenant.name] = oldest
            # If nothing has moved since the last sweep, whoever took the token may be dead.
            unmoved = {token: item == before.get(token) for token, item in oldest.items()}
            await self._ledger.store.tokens.issue_each(unmoved)
        return bool(oldest)

    async def _lost_leases(
        self, tenant: TenantLedger, leases: Range, page: list[Item], now_us: int
    ) -> list[LoseLease]:
        """Finds the attempts whose worker has lost its lease, or is silent past the deadline."""
        items = list(page)
        while len(page) == leases.limit:
            (page,) = (await tenant.read(ranges=[leases._replace(after=page[-1].cursor)])).ranges
            items += page
        held = [(item.time_us, item.rest.split(" ", 2)) for item in items]
        others = {worker for _, (worker, _, _) in held} - {self._worker}
        dead = others - await self._ledger.store.alive(list(others))
        if time.monotonic() < self.judge_leases_from:
            return []
        return [
            LoseLease(action_subject(action_id), dispatched_us, self._worker)
            for dispatched_us, (worker, quiet_us, action_id) in held
            if worker in dead or now_us >= int(quiet_us)
        ]

    async def _cancellations(self, tenant: TenantLedger) -> list[Dispatch]:
        """Makes a dispatch for each waiting action of a disabled capability, which cancels it."""
        commands = []
        for capability in self._disabled:
            indexes = (Indexes.due(capability.id), Indexes.asking(capability.id))
            ranges = [*(Range(index, _PAGE) for index in indexes), *parked_of(capability.id)]
            due, *others = (await tenant.read(ranges=ranges)).ranges
            ids = [item.rest.partition(" ")[2] for item in due]
            ids += [item.rest for items in others for item in items]
            commands += [
                Dispatch(action_subject(id_), "", capability, self._worker, 0, 1) for id_ in ids
            ]
        return commands
