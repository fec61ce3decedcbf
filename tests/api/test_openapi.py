from contextlib import suppress

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis.errors import Unsatisfiable


def test_generated_requests_get_only_what_the_schema_promises(shop, api):
    # It is slow to import, and every process of a parallel run collects this file.
    import schemathesis

    admin = api.caller("admin")
    shop.client().submit("payout", action_id="0", run="0")
    api.deliver("retell", "retell", {"event": "transfer_started", "call": {"call_id": "0"}})
    schema = schemathesis.openapi.from_url(f"{api.url}/openapi.json")
    schema.validate()
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) > 15
    for operation in operations:
        exercise(operation, schemathesis.GenerationMode.POSITIVE, admin.key)
        with suppress(Unsatisfiable):  # Some routes take nothing that could be wrong.
            exercise(operation, schemathesis.GenerationMode.NEGATIVE, admin.key)


def exercise(operation, mode, key):
    from schemathesis.checks import not_a_server_error
    from schemathesis.specs.openapi import checks

    conformance = [
        not_a_server_error,
        checks.status_code_conformance,
        checks.content_type_conformance,
        checks.response_schema_conformance,
    ]

    @seed(1)
    @settings(
        max_examples=5,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(generation_mode=mode))
    def one(case):
        for open_ended in ("wait", "follow"):
            (case.query or {}).pop(open_ended, None)
        case.call_and_validate(headers={"Authorization": f"Bearer {key}"}, checks=conformance)

    one()
