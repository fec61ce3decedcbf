"""Made-up refunds and phone calls, of about the size that real ones have."""

import random
from typing import Any

from . import jobs

CALL_EVENTS = ("call_started", "call_ended", "call_analyzed")
ACTIONS_A_RUN = 5
REFUND = {
    "id": "refund",
    "handler": f"{jobs.__name__}:realistic_async",
    "cost": {"usd": "args.amount"},
    "input_schema": {
        "type": "object",
        "required": ["order", "amount", "payment", "customer", "reason"],
        "additionalProperties": False,
        "properties": {
            "order": {"type": "integer"},
            "amount": {"type": "number", "minimum": 1},
            "payment": {"type": "string", "pattern": "^pi_"},
            "customer": {"type": "object", "required": ["id", "email"]},
            "reason": {"enum": ["damaged", "late", "duplicate"]},
            "note": {"type": "string", "maxLength": 2_000},
        },
    },
}

_TURNS = 30
_WORDS_A_TURN = 14


def refund(order: int) -> dict[str, Any]:
    """Its args take about 500 bytes, and it shares a run with its neighbours."""
    args = jobs.refund_args(order)
    run = jobs.id_of("run", order // ACTIONS_A_RUN)
    return {
        "action_id": jobs.id_of("refund", order),
        "capability": "refund",
        "args": args,
        "run": run,
    }


def bare_call(number: int) -> dict[str, Any]:
    return {
        "call_id": jobs.id_of("call", number),
        "agent_id": "agent_5f0c2b7d9e3a41c68b1d",
        "call_type": "phone_call",
        "direction": "inbound",
        "from_number": "+12025550100",
        "to_number": "+12025550199",
        "start_timestamp": 1_767_225_600_000,
        "metadata": {"order": number},
    }


def whole_call(number: int) -> dict[str, dict[str, Any]]:
    """Gives the call as each event reports it. The last two carry a transcript with timed words."""
    chance, words, clock = random.Random(number), jobs.WORDS.split(), 0.0
    turns: list[dict[str, Any]] = []
    for turn in range(_TURNS):
        said, timed = chance.choices(words, k=_WORDS_A_TURN), []
        for word in said:
            start, clock = clock, round(clock + chance.uniform(0.1, 0.7), 3)
            timed.append({"word": word, "start": start, "end": clock})
        role = "user" if turn % 2 else "agent"
        turns.append({"role": role, "content": " ".join(said), "words": timed})
    started = bare_call(number)
    ended = started | {
        "disconnection_reason": "user_hangup",
        "transcript": "\n".join(f"{turn['role']}: {turn['content']}" for turn in turns),
        "transcript_object": turns,
    }
    analysed = ended | {"call_analysis": {"call_summary": " ".join(chance.choices(words, k=60))}}
    return dict(zip(CALL_EVENTS, (started, ended, analysed), strict=True))
