"""An action as it is shown to a key that may not read webhooks' payloads.

A trigger without `args` makes the whole payload an action's args. From there it can reach the
rule trace, the text of an error, and an output that echoes the request.
"""

import asyncio
from collections.abc import Iterator, Sequence
from typing import Any, Final

from ...ledger.formats.redaction import HIDDEN
from ...projections.ledger import TenantLedger
from ...projections.queries.actions import get_action
from ...projections.queries.records import Action
from ...projections.queries.webhook_args import args_are_a_payload

WITHHELD: Final = "Its args are a webhook's whole payload, which this key's role may not read."

_AT_ONCE: Final = 16  # Each may hold a payload of many megabytes.
# A shorter text, such as "ok" or "usd", is more often the receiver's own word than a quotation.
_MIN_QUOTED_CHARS: Final = 7
_MAX_COMPARED_CHARS: Final = 50_000_000


async def without_payloads(tenant: TenantLedger, actions: Sequence[Action]) -> list[Action]:
    if len(actions) == 1:  # Every submit comes this way, and should not pay for a task.
        return [await _shown(tenant, actions[0])]
    shown: list[Action] = []
    for start in range(0, len(actions), _AT_ONCE):
        some = actions[start : start + _AT_ONCE]
        shown += await asyncio.gather(*(_shown(tenant, action) for action in some))
    return shown


async def _shown(tenant: TenantLedger, action: Action) -> Action:
    if await _has_payload(tenant, action):
        return _withheld(action)
    if action.reason == "arguments_changed":
        # The usual detail names the fields that differ, and so confirms guesses at the others.
        existing = await get_action(tenant, action.action_id)
        if await _has_payload(tenant, existing):
            detail = (
                f"Action {action.action_id!r} already exists ({existing.status}). {WITHHELD} "
                "Nothing new was started. Use a new action id for a second action."
            )
            return action.model_copy(update={"detail": detail})
    return action


async def _has_payload(tenant: TenantLedger, action: Action) -> bool:
    return await args_are_a_payload(tenant, action.action_id, action.requested_by, action.digest)


def _withheld(action: Action) -> Action:
    receipt = action.receipt
    if receipt is not None:
        receipt = receipt.model_copy(update={"output": _Quotes(action.args).out_of(receipt.output)})
    # A detail from admission quotes no values, but one from a handler or a receiver may.
    explained_at_admission = action.status in ("refused", "awaiting_approval")
    return action.model_copy(
        update={
            "args": None,
            "detail": action.detail if explained_at_admission else None,
            "receipt": receipt,
            "rule_trace": [step | {"resolved": {}} for step in action.rule_trace],
            "warnings": [*action.warnings, WITHHELD],
        }
    )


class _Quotes:
    """Finds the parts of an output that repeat a payload."""

    def __init__(self, payload: object) -> None:
        self._payload = payload
        self._texts = {text for text in _leaves(payload) if len(text) >= _MIN_QUOTED_CHARS}
        self._chars_left = _MAX_COMPARED_CHARS

    def out_of(self, output: Any) -> Any:
        if output == self._payload and output:
            return HIDDEN
        if isinstance(output, dict):
            return {self.out_of(key): self.out_of(item) for key, item in output.items()}
        if isinstance(output, list):
            return [self.out_of(item) for item in output]
        return HIDDEN if any(map(self._is_quoting, _leaves(output))) else output

    def _is_quoting(self, text: str) -> bool:
        """Once the search has used up its budget, every further text counts as a quotation."""
        if len(text) < _MIN_QUOTED_CHARS:
            return False
        self._chars_left -= max(len(text), 100) * len(self._texts)
        return self._chars_left < 0 or any(quoted in text for quoted in self._texts)


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif type(value) in (str, int, float):
        yield str(value)
