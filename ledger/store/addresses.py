"""A store's URL, which names one server, some nodes of a cluster, or sentinels and a service.

redis-py's parser takes only one host and no sentinels, and its errors can quote a password. So the
URL is split here, and redis-py is given a URL for each server.
"""

import re
from typing import NamedTuple, Self
from urllib.parse import parse_qsl, quote, unquote, urlencode

from ..errors import InputError

_URL = re.compile(
    r"(?P<scheme>rediss?)(?P<sentinel>\+sentinel)?://(?P<login>[^/?#]*@)?"
    r"(?P<hosts>[^/?#]*)(?P<path>[^?#]*)(\?(?P<query>[^#]*))?(#.*)?",
    re.IGNORECASE,
)
_HOST = re.compile(r"(\[(?P<v6>[^]]+)\]|(?P<name>[^:\s]+))(:(?P<port>[0-9]{1,5}))?")
_PORT, _SENTINEL_PORT = 6379, 26379


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def without_credentials(url: str) -> str:
    if "@" in url.partition("?")[2]:  # The password holds a ? or an @, so its end is unknown.
        return re.sub(r"(?s)^([\w+]+://)?.*", r"\1...", url, count=1)
    return re.sub(r"(^|(?<=://)).*@", "", url).partition("?")[0]


def not_a_url(url: str, cause: str) -> InputError:
    return InputError(
        f"{without_credentials(url)!r} is not a store URL ({cause}). Use redis://host:6379, "
        "rediss://host:6379, redis+sentinel://host:26379/service, unix:///path or memory://."
    )


class StoreUrl(NamedTuple):
    whole: str
    hosts: tuple[Address, ...] = ()  # A Unix socket and memory:// have none.
    service: str = ""  # If it is set, the hosts are sentinels.
    scheme: str = "redis"
    login: str = ""
    sentinel_login: str = ""
    path: str = ""
    options: tuple[tuple[str, str], ...] = ()

    @classmethod
    def parse(cls, given: str) -> Self:
        url = re.sub(r"^valkey(s?(\+sentinel)?)://", r"redis\1://", given)
        if changed := re.search(r"[?&](decode_responses|protocol(?!=2))\b", url):
            raise not_a_url(given, f"it must not set {changed[1]}, since replies are read raw")
        if not (parts := _URL.fullmatch(url)):
            return cls(url)
        port = _SENTINEL_PORT if parts["sentinel"] else _PORT
        names = parts["hosts"].split(",")
        if not parts["sentinel"] and len(names) == 1:
            names = [re.sub(r"^(?=:|$)", "localhost", names[0]).removesuffix(":")]
        hosts = tuple(_address(given, name, port) for name in names)
        query = dict(parse_qsl(parts["query"] or ""))
        service, path, sentinel_login = "", parts["path"], ""
        if parts["sentinel"]:
            if not (named := re.fullmatch(r"/([^/]+)(/[0-9]*)?", path)):
                raise not_a_url(given, "it must end in /service or /service/db")
            service, path = unquote(named[1]), named[2] or ""
            user = quote(query.pop("sentinel_username", ""), safe="")
            password = quote(query.pop("sentinel_password", ""), safe="")
            sentinel_login = f"{user}:{password}@" if user or password else ""
        scheme, login_text = parts["scheme"].lower(), parts["login"] or ""
        return cls(
            url, hosts, service, scheme, login_text, sentinel_login, path, tuple(query.items())
        )

    def of_server(self, address: Address) -> str:
        return f"{self.scheme}://{self.login}{address}{self.path}?{urlencode(self.options)}"

    def of_sentinel(self, address: Address) -> str:
        tls = [option for option in self.options if option[0].startswith("ssl_")]
        return f"{self.scheme}://{self.sentinel_login}{address}?{urlencode(tls)}"


def _address(url: str, text: str, default_port: int) -> Address:
    host = _HOST.fullmatch(text)
    if not host or not 0 < (port := int(host["port"] or default_port)) < 2**16:
        raise not_a_url(url, "write each server as host:port, and percent-encode the password")
    return Address(host["v6"] or host["name"], port)
