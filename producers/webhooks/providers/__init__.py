"""One module for each provider. They are pure: no clock, no store, no network."""

from ..deliveries import Provider
from . import elevenlabs, github, retell, standard, stripe, twilio, vapi

PROVIDERS: dict[str, Provider] = {
    "retell": retell.PROVIDER,
    "twilio": twilio.PROVIDER,
    "vapi": vapi.PROVIDER,
    "elevenlabs": elevenlabs.PROVIDER,
    "stripe": stripe.PROVIDER,
    "github": github.PROVIDER,
    "standard": standard.PROVIDER,
}
