"""A capsule within a run, whose budget, watchdog and cache have a say. The verdict is logged."""

import hashlib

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
from . import capsules
from .capsules import Capsule, CapsuleVerdict

_FRESH = "fresh_input_tokens"


def admit_alone(value: object) -> Admission:
    return Admission(**capsules.judge(value).to_json())


async def admit(tenant: TenantLedger, value: object, run: object, actor: str) -> Admission:
    command = _Judge(
        capsules.read_capsule(value), checked_id(run, "run"), tenant.name, tenant.config, actor
    )
    body = (await tenant.run(command)).events[-1].body
    return Admission(**(body.content() if body else {}), output=command.output)


class _Judge:
    def __init__(
        self, read: Capsule | CapsuleVerdict, run: str, tenant: str, config: Config, actor: str
    ) -> None:
        # Of a cache hit. It stays with its own action, and is not logged.
        self.output: object = None
        self._read = read
        self._run = run
        self._tenant = tenant
        self._config = config
        self._actor = actor

    def wants(self, wants: Wants, about_now_us: int) -> None:
        run_checks.want_run(wants, self._run, self._config.runs)

    def decide(self, view: View) -> list[Draft]:
        run, started = run_checks.opened(view, self._run, self._actor)
        read, hit, left = self._read, None, None
        if isinstance(read, Capsule):
            hit = self._cached(view, read)
            verdict = capsules.weigh(read, cache_hit=hit is not None)
            if verdict.admitted and not hit:
                verdict, left = self._within_run(view, run, read, verdict)
        else:
            verdict = read
        self.output = hit.output if hit else None
        capsule_id = values.storable(read.capsule_id, 255) if isinstance(read, Capsule) else ""
        name = hashlib.sha256(values.encode([self._run, capsule_id])).hexdigest()[:32]
        data: CapsuleJudged = {
            "run": self._run,
            "capsule_id": capsule_id,
            "status": verdict.status,
            "model": verdict.model,
            "reason": verdict.reason,
        }
        body = Body.of(verdict.to_json() | {"limits": left})
        return [*started, Type.CAPSULE_JUDGED.draft(f"capsule:{name}", self._actor, data, body)]

    def _cached(self, view: View, capsule: Capsule) -> cache.Hit | None:
        """A capsule asks for the capability `purpose.action`, with its `content` as the args."""
        capability = self._config.by_id.get(capsule.purpose["action"])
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
            "tenant": self._tenant,
            "run": self._run,
        }
        key = cache_key(capability.cache, context, given)
        return cache.look_up(view, capability.id, key, capability.cache) if key else None

    def _within_run(
        self, view: View, run: RunState, capsule: Capsule, verdict: CapsuleVerdict
    ) -> tuple[CapsuleVerdict, dict[str, int | float] | None]:
        settings = self._config.runs
        limits = run_limits.limits_of(run, settings.limits)
        used = run_limits.used(view, self._run, run, limits)
        left = {name: from_millionths(max(0, limit - used[name])) for name, limit in limits.items()}
        level, advice = run_limits.standing(used, limits)
        if level == "EMERGENCY":
            return _ask(advice, "The run has reached a limit."), left
        if capsule.fresh_tokens > left.get(_FRESH, capsule.fresh_tokens):
            cause = f"It needs {capsule.fresh_tokens} fresh tokens, and the run has {left[_FRESH]}."
            return _ask("run budget would be exceeded", cause), left
        finding = watchdog.judge(view.latest, self._run, run, settings.watchdog, view.now_us)
        if settings.watchdog.enforce and finding.verdict == "CHECKPOINT_AND_STOP":
            return CapsuleVerdict(
                "REQUIRE_HUMAN", None, "no progress", watchdog.advice(finding)
            ), left
        if _FRESH in used:
            used[_FRESH] = min(used[_FRESH] + capsule.fresh_tokens * ONE, limits[_FRESH] - 1)
        level, advice = run_limits.standing(used, limits)
        if level == "NORMAL":
            return verdict, None
        detail = (
            f"With this capsule the run's budget is at level {level}. `limits` is what is left."
        )
        return CapsuleVerdict("ALLOW_WITH_LIMITS", verdict.model, advice, detail), left


def _ask(reason: str, cause: str) -> CapsuleVerdict:
    detail = f"{cause} A person can raise it with `counterfoil limit`."
    return CapsuleVerdict("REQUIRE_HUMAN", None, reason, detail)
