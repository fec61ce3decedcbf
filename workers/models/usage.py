"""Reads from a reply how many tokens and dollars its call used, in each provider's own terms."""

from typing import Any, Final, NamedTuple

from ...ledger.config.models import Price
from ...ledger.formats import paths
from ...ledger.formats.units import to_millionths
from ...producers.models.calls import TokenCounts

_MAX_TOKENS = 10**9
_TICKS_PER_MILLIONTH = 10_000  # xAI counts ten billion ticks to the dollar.
_REASONING: Final = (
    "completion_tokens_details.reasoning_tokens",
    "output_tokens_details.reasoning_tokens",
    "reasoning_tokens",
)
_CACHED: Final = (
    "prompt_tokens_details.cached_tokens",
    "input_tokens_details.cached_tokens",
    "prompt_cache_hit_tokens",  # DeepSeek.
)


class Usage(NamedTuple):
    """A figure is None where the reply gave none, or one that makes no sense."""

    input: int | None = None
    output: int | None = None  # This includes the reasoning tokens.
    cached: int = 0  # The part of the input that came from the provider's cache.
    usd: int | None = None  # The whole bill, in millionths.
    fee: int = 0  # A gateway's part of the bill, where the rest of it is not known.

    def cost(self, price: Price | None, most: TokenCounts) -> dict[str, int]:
        """Gives the cost by dimension. A missing count is taken as the most it could have been."""
        sent = most.input if self.input is None else self.input
        made = most.output if self.output is None else self.output
        cost = TokenCounts(sent, made, min(self.cached, sent)).cost(price)
        if self.usd is not None:
            cost["usd"] = self.usd
        elif self.fee:
            cost["usd"] = cost.get("usd", 0) + self.fee
        return cost


UNCOUNTED: Final = Usage()


def cost_of(usage: Usage | None, price: Price | None, most: TokenCounts) -> dict[str, int]:
    """Gives the cost of a failed call. No usage means that no model did any work.

    That has to be said with a zero, because an attempt that reports nothing is charged all it held.
    """
    return usage.cost(price, most) if usage else {"turns": 0}


def usage_in(body: dict[str, Any]) -> Usage | None:
    """Returns None if the reply gives no figure that can be believed."""
    if isinstance(reported := body.get("usage"), dict) and reported:
        usage = Usage(*_counts(reported), *_bill(reported))
    elif "prompt_eval_count" in body or "eval_count" in body:
        counts = {"prompt_eval_count": 0, "eval_count": 0} | body  # Ollama leaves out a zero.
        usage = Usage(_count(counts, "prompt_eval_count"), _count(counts, "eval_count"))
    else:
        return None
    return None if usage == UNCOUNTED else usage


def _count(reported: dict[str, Any], *names: str) -> int | None:
    found = (paths.look_up(name, reported) for name in names)
    numbers = (n for n in found if type(n) in (int, float) and 0 <= n <= _MAX_TOKENS)
    return next((int(n) for n in numbers if n == int(n)), None)


def _counts(reported: dict[str, Any]) -> tuple[int | None, int | None, int]:
    """Returns the counts of input, output and cached tokens."""
    # No prompt is empty, so a zero here comes from a server that does not count.
    sent = _count(reported, "prompt_tokens", "input_tokens") or None
    made = _count(reported, "completion_tokens", "output_tokens")
    if sent is None and not made:
        made = None
    # OpenAI counts reasoning inside the completion. xAI and Gemini count it beside the completion,
    # and Gemini may not name it at all. Under both conventions it is in the total.
    if sent and (total := _count(reported, "total_tokens")) and total - sent > (made or 0):
        made = total - sent
    if made is not None and (reasoning := _count(reported, *_REASONING) or 0) > made:
        made += reasoning  # It cannot be a part of something smaller.
    return sent, made, _count(reported, *_CACHED) or 0


def _bill(reported: dict[str, Any]) -> tuple[int | None, int]:
    """Returns the whole bill if it is known, and otherwise the fee to add to the declared price."""

    def dollars(path: str) -> int | None:
        return to_millionths(paths.look_up(path, reported))

    if type(ticks := reported.get("cost_in_usd_ticks")) is int and ticks > 0:
        return -(-ticks // _TICKS_PER_MILLIONTH), 0
    charged = dollars("cost.total_cost") or dollars("cost")  # Perplexity's, or OpenRouter's.
    upstream = dollars("cost_details.upstream_inference_cost") or (
        (dollars("cost_details.upstream_inference_prompt_cost") or 0)
        + (dollars("cost_details.upstream_inference_completions_cost") or 0)
    )
    # With the user's own provider key, OpenRouter's `cost` is only its fee, and the provider bills
    # the upstream cost. Without one, the upstream cost is already a part of `cost`.
    own_key = reported.get("is_byok")
    if own_key is False:
        return charged, 0
    if own_key is True or upstream > (charged or 0):
        return (upstream + (charged or 0), 0) if upstream else (None, charged or 0)
    return charged or None, 0  # A bare zero does not show that the call was free.
