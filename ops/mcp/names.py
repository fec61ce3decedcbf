"""The names under which capabilities are listed as tools.

Hosts keep permissions by a tool's name, and prompts mention it. So the store remembers which
capability each name was first given to, and the name never goes to another.
"""

import asyncio
import hashlib
import re
from collections import Counter
from collections.abc import Collection, Mapping

from ...ledger.errors import ConfigError
from ...ledger.store.log import Log

STATUS_TOOL = "counterfoil_status"

_MAX_CHARS = 64
# Hosts put the server's name in front, so a name that is cut or hashed leaves room for it.
_HASHED_CHARS = 48


class ToolNames:
    def __init__(
        self, served: Collection[str], declared: Collection[str], owners: Mapping[str, str]
    ) -> None:
        """`served` and `declared` are capability ids. `owners` has the names given out before."""
        # Each alias is reserved, even if its capability is not served. Where two capabilities
        # have the same alias, it goes to the one whose id it is.
        holders = {_alias(each): each for each in sorted(declared, key=lambda i: _alias(i) == i)}
        holders |= {**owners, STATUS_TOOL: ""}
        rivals = Counter(map(_plain, declared))
        self.listed: dict[str, str] = {}  # It maps a capability's id to its tool's name.
        for capability in served:
            plain, names = _plain(capability), _candidates(capability)
            kept = [name for name in names if owners.get(name) == capability]
            free = [
                name
                for name in names
                if holders.get(name) == capability
                or (name not in holders and (name != plain or rivals[plain] == 1))
            ]
            if not free:
                raise ConfigError(f"Every tool name for {capability!r} is taken. Change its id.")
            self.listed[capability] = name = (kept or free)[0]
            holders[name] = capability
        aliases = {_alias(each): each for each in served if holders[_alias(each)] == each}
        self.callable = aliases | {name: each for each, name in self.listed.items()}
        renamed = [re.escape(each) for each, name in self.listed.items() if name != each]
        self._mention = re.compile(rf"(?<![\w./-])(?:{'|'.join(renamed) or '(?!)'})(?![\w/-]|\.\w)")

    def reworded(self, text: str) -> str:
        """Replaces each mention of a served capability's id with the name of its tool."""
        return self._mention.sub(lambda found: self.listed[found[0]], text)

    def displaced(self) -> list[str]:
        """Explains each name that has a hash only because another tool has the plain one."""
        return [
            f"{capability} is listed as {name}, because {plain} could mean another tool."
            for capability, name in self.listed.items()
            if name != (plain := _plain(capability)) and len(plain) <= _MAX_CHARS
        ]


async def settle_names(log: Log, served: Collection[str], declared: Collection[str]) -> ToolNames:
    """Chooses the names and records them. If another server takes one first, it chooses again."""
    call, key = log.connection.call, log.keys.tool_name
    possible = list({name for each in served for name in (_alias(each), *_candidates(each))})
    while True:
        found = await asyncio.gather(*(call("GET", key(name)) for name in possible))
        owners = {name: each.decode() for name, each in zip(possible, found, strict=True) if each}
        names = ToolNames(served, declared, owners)
        new = {name: each for each, name in names.listed.items() if name not in owners}
        if not new:
            return names
        await asyncio.gather(*(call("SET", key(name), each, "NX") for name, each in new.items()))


def _plain(capability: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", capability)


def _candidates(capability: str) -> list[str]:
    plain = _plain(capability)
    hashed = [f"{plain[: _HASHED_CHARS - n - 1]}_{_hash(capability)[:n]}" for n in (8, 16)]
    return [plain, *hashed] if len(plain) <= _MAX_CHARS else hashed


def _alias(capability: str) -> str:
    """An alias can be called although it is not listed. It is the id, if MCP allows that."""
    if re.fullmatch(r"[A-Za-z0-9_.-]{1,128}", capability) and capability != STATUS_TOOL:
        return capability
    return f"{re.sub(r'[^A-Za-z0-9_.-]', '_', capability)[:100]}_{_hash(capability)[:8]}"


def _hash(capability: str) -> str:
    return hashlib.sha256(capability.encode()).hexdigest()
