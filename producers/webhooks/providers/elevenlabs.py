"""ElevenLabs: post-call events. None of them marks the start of a call."""

from collections.abc import Sequence

from .. import signatures
from ..deliveries import CallFacts, Delivery, Notice, Phase, Provider, Transfers, TransferState
from ..identities import content, loggable, notice
from ..payloads import from_payload, objects, parse_json, stamp, text
from .base import only

_TRANSFER_TOOL = "transfer_to_number"
_PHASES: dict[str, Phase] = {
    "post_call_transcription": "analyzed",
    "post_call_transcription_otel": "analyzed",
    "post_call_unredacted_transcription": "analyzed",
    "post_call_unredacted_transcription_otel": "analyzed",
    "post_call_analysis": "analyzed",
    "post_call_audio": "ended",
    "post_call_unredacted_audio": "ended",
    "call_initiation_failure": "ended",
}
# The rest of what a workspace's webhook can be sent, according to the SDK.
_OTHER_EVENTS = """
    agent_qa_evaluation_completed answering_machine_detection chapter_conversion_status
    convai_alerting_notification conversation_initiation_client_data dubbing_language_completed
    dubbing_language_failed dubbing_project_failed dubbing_project_ready flows_generation
    flows_template_run project_conversion_status speech_to_text_batch speech_to_text_transcription
    support_ticket_message_added voice_removal_notice voice_removal_notice_withdrawn voice_removed
    webhook_error
"""


def verify(delivery: Delivery, secrets: Sequence[str], now: float) -> None:
    signatures.check_stamped(
        delivery, secrets, now, name="ElevenLabs-Signature", label="v0", max_age_seconds=1_800
    )


def read(delivery: Delivery) -> Notice:
    payload = parse_json(delivery.body)
    event = text(payload, "type")
    call_id = loggable(text(payload, "data", "conversation_id"))
    if not call_id or event not in _PHASES:
        about = CallFacts(call_id, "pending") if call_id else None
        return notice(event, content(payload), payload, known=False, call=about)
    happened = stamp(payload, "event_timestamp")
    key = (event, happened) if happened else content(payload)
    call = CallFacts(call_id, _PHASES[event], _transfers(payload))
    return notice(event, key, payload, known=True, call=call)


def _transfers(payload: object) -> Transfers:
    attempts: dict[str, TransferState] = {}
    for turn in objects(payload, "data", "transcript"):
        for entry in (*objects(turn, "tool_calls"), *objects(turn, "tool_results")):
            result = text(entry, "result", "result_type")
            if entry.get("tool_name") != _TRANSFER_TOOL and not result.startswith(_TRANSFER_TOOL):
                continue
            attempt = loggable(text(entry, "request_id"))
            if entry.get("is_error") is True or result == f"{_TRANSFER_TOOL}_error":
                attempts[attempt] = "cancelled"
            else:  # Success means that the carrier took the call, not that anyone answered.
                attempts.setdefault(attempt, "started")
    return tuple(attempts.items())


PROVIDER = Provider(
    verify, read, from_payload, "event_timestamp", correction=only(*_PHASES, *_OTHER_EVENTS.split())
)
