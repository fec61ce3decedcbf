"""Judges a capsule within a run, whose budget, watchdog and cache count too, and logs that."""

import hashlib
from dataclasses import dataclass, field

from ...ledger.config.schema import Config
from ...ledger.errors import InputError
from ...ledger.events.bodies import Body
from ...ledger.events.catalogue import CapsuleJudged, Type
from ...ledger.events.envelope import Draft
from ...ledger.formats import values
from ...ledger.formats.units import ONE, from_millionths
from ...projections.actions import cache
from ...projections.commands import View, Wants
from ...projections.ledger import TenantLedger
from ...projections.queries.records import Admission
from ...projections.runs import limits as run_limits
from ...projections.runs import watchdog
from ...projections.runs.state import RunState
from ..actions import run_checks
from ..actions.validation import cache_key
from ..requests import checked_id
from .capsules import Capsule, Status, read_capsule, verdict, weigh

_FRESH = "fresh_input_tokens"
_RAISE_IT = "A person can raise it with `counterfoil limit`."


async def admit(tenant: TenantLedger, value: object, run: object, actor: str) -> Admission:
    command = _Judge(read_capsule(value), checked_id(run, "run"), tenant.name, tenant.config, actor)
    await tenant.run(command)
    return command.admission


@dataclass
class _Judge:
    read: Capsule | Admission
    run: str
    tenant: str
    config: Config
    actor: str
    admission: Admission = field(init=False)  # The verdict of the decision that was committed.

    def wants(self, wants: Wants, about_now_us: int) -> None:
        run_checks.want_run(wants, self.run, self.config.runs)

    def decide(self, view: View) -> list[Draft]:
        run, started = run_checks.opened(view, self.run, self.actor)
        read = self.read
        self.admission = found = self._judge(view, run, read) if isinstance(read, Capsule) else read
        capsule_id = values.storable(read.capsule_id, 255) if isinstance(read, Capsule) else ""
        name = hashlib.sha256(values.encode([self.run, capsule_id])).hexdigest()[:32]
        data: CapsuleJudged = {
            "run": self.run,
            "capsule_id": capsule_id,
            "status": found.status,
            "model": found.model,
            "reason": found.reason,
        }
        # A cached output stays with its own action, so that erasing that action removes it.
        body = Body.of(found.model_dump(exclude={"output"}))
        return [*started, Type.CAPSULE_JUDGED.draft(f"capsule:{name}", self.actor, data, body)]

    def _cached(self, view: View, capsule: Capsule) -> cache.Hit | None:
        """A capsule asks for the capability `purpose.action`, with its `content` as the args."""
        capability = self.config.by_id.get(capsule.purpose["action"])
        if capability is None or capability.cache is None or not capability.enabled:
            return None
        try:
            args = values.checked(capsule.content, "content")
            given = values.checked({"dependency_hash": capsule.dependency_hash}, "dependencies")
        except InputError:  # No action could have had these, so no result is cached for them.
            return None
        context = {
            "args": args,
            "capability": capability.id,
            "tenant": self.tenant,
            "run": self.run,
        }
        key = cache_key(capability.cache, context, given)
        return cache.look_up(view, capability.id, key, capability.cache) if key else None

    def _judge(self, view: View, run: RunState, capsule: Capsule) -> Admission:
        if hit := self._cached(view, capsule):
            detail = "A validated result is in the cache, so no model is needed."
            found = verdict("CACHE_HIT", "validated cache hit", detail)
            return found.model_copy(update={"output": hit.output})
        if not (alone := weigh(capsule)).admitted:
            return alone
        settings = self.config.runs
        limits = run_limits.limits_of(run, settings.limits)
        used = run_limits.used(view, self.run, run, limits)
        left = {name: from_millionths(max(0, limit - used[name])) for name, limit in limits.items()}

        def limited(status: Status, reason: str, detail: str) -> Admission:
            model = alone.model if status == "ALLOW_WITH_LIMITS" else None
            return Admission(status=status, model=model, reason=reason, detail=detail, limits=left)

        level, advice = run_limits.standing(used, limits)
        if level == "EMERGENCY":
            return limited("REQUIRE_HUMAN", advice, f"The run has reached a limit. {_RAISE_IT}")
        if capsule.fresh_tokens > left.get(_FRESH, capsule.fresh_tokens):
            cause = f"It needs {capsule.fresh_tokens} fresh tokens, and the run has {left[_FRESH]}."
            return limited("REQUIRE_HUMAN", "run budget would be exceeded", f"{cause} {_RAISE_IT}")
        finding = watchdog.judge(view.latest, self.run, run, settings.watchdog, view.now_us)
        if settings.watchdog.enforce and finding.verdict == "CHECKPOINT_AND_STOP":
            return limited("REQUIRE_HUMAN", "no progress", watchdog.advice(finding))
        if _FRESH in used:
            used[_FRESH] = min(used[_FRESH] + capsule.fresh_tokens * ONE, limits[_FRESH] - 1)
        level, advice = run_limits.standing(used, limits)
        if level == "NORMAL":
            return alone
        detail = (
            f"With this capsule the run's budget is at level {level}. `limits` is what is left."
        )
        return limited("ALLOW_WITH_LIMITS", advice, detail)
