from base64 import b64encode

import pytest

from counterfoil.producers.webhooks import BadSignature, verify
from support.signing import SECRET, URL, signed

BODY = b'{"type": "order.paid"}'


def check(secret, key, body=BODY):
    """The library signs with whatever its secret decodes to. Polar uses it in the same way."""
    headers = signed("standard", b64encode(key).decode(), BODY)
    verify("standard", secrets=[secret], url=URL, headers=headers, body=body)


@pytest.mark.parametrize("secret", [SECRET, "polar_whs_ovyN6cPrTv56AApvzCaJno08SS", "pässwörd ✓"])
def test_a_signature_made_with_the_secrets_own_text_is_verified(secret):
    check(secret, secret.encode())
    with pytest.raises(BadSignature, match="does not match"):
        check(secret, secret.encode(), BODY + b" ")


def test_the_error_says_to_keep_the_prefix_that_such_a_sender_signs_with():
    with pytest.raises(BadSignature, match="copied whole, with any prefix"):
        check(SECRET.removeprefix("whsec_"), SECRET.encode())


@pytest.mark.parametrize(("secret", "guess"), [("whsec_", b"whsec_"), ("очень-секретно-ab", b"i")])
def test_a_key_that_anyone_could_guess_is_not_made_from_a_secret(secret, guess):
    with pytest.raises(BadSignature):
        check(secret, guess)
