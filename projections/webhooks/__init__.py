"""The states of webhooks, and of the phone calls that they report."""
