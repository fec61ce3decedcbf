"""Finds the proxy that the environment names for a URL, reading the variables as curl does.

httpx's own choice does not serve. Only its `AsyncClient` makes it, it sends 10.1.2.3 through the
proxy in spite of `NO_PROXY=10.0.0.0/8`, and it raises on a range of IPv6 addresses.
"""

from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.request import getproxies, proxy_bypass

from ....ledger.errors import InputError

_SCHEMES = ("http", "https", "socks5", "socks5h")


def proxy_for(scheme: str, host: str, address: str) -> str | None:
    """`address` is the host with its port, if the URL gives one."""
    proxies = getproxies()
    name = scheme if scheme in proxies else "all"
    if name not in proxies or proxy_bypass(address) or _is_listed(host, proxies.get("no", "")):
        return None
    proxy = proxies[name] if "://" in proxies[name] else f"http://{proxies[name]}"
    if (kind := proxy.partition("://")[0].lower()) not in _SCHEMES:
        raise InputError(
            f"{name.upper()}_PROXY names a {kind[:20]} proxy, which is not supported. "
            f"Use one of {', '.join(_SCHEMES)}, or list the receiver in NO_PROXY"
        )
    return proxy


def _is_listed(host: str, no_proxy: str) -> bool:
    """Checks the entries that urllib passes over: IPv6 addresses, and ranges of addresses."""
    for entry in no_proxy.replace(",", " ").split():
        with suppress(ValueError):  # A name is never resolved to see whether it is in a range.
            if ip_address(host) in ip_network(entry.strip("[]"), strict=False):
                return True
    return False
