"""The Merkle tree of RFC 9162, section 2.1, with SHA-256.

pymerkle gives the same roots, but its trees keep every leaf, where sealing must go on from a few
stored hashes. It also took six times as long for each leaf, and is under the GPL.
"""

from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import Final

HASH_BYTES: Final = 32
BLOCK: Final = 256  # The store keeps one hash for this many leaves; a proof recomputes the rest.


def leaf_hash(line: bytes) -> bytes:
    return sha256(b"\0" + line).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


class Tree:
    """It keeps only the roots of its full subtrees, largest first, which is enough to append."""

    def __init__(self, size: int = 0, edge: Iterable[bytes] = ()) -> None:
        self.size = size
        self.edge = list(edge)

    def add(self, leaf: bytes) -> bytes | None:
        """Returns the root of a block, when this leaf completes one."""
        self.size = size = self.size + 1
        width, block = 1, None
        while not size & width:
            leaf = sha256(b"\1" + self.edge.pop() + leaf).digest()
            width <<= 1
            if width == BLOCK:
                block = leaf
        self.edge.append(leaf)
        return block

    def root(self) -> bytes:
        if not self.edge:
            return sha256().digest()
        root = self.edge[-1]
        for left in reversed(self.edge[:-1]):
            root = node_hash(left, root)
        return root


class Levels:
    """A whole tree in memory, for making proofs. An unpaired node moves up a level unchanged."""

    def __init__(self, hashes: Sequence[bytes]) -> None:
        self._levels = [level := list(hashes)]
        while len(level) > 1:
            paired = list(map(node_hash, level[::2], level[1::2]))
            self._levels.append(level := paired + level[2 * len(paired) :])
        self.root = level[0]

    def path(self, index: int) -> list[bytes]:
        siblings = ((level, (index >> height) ^ 1) for height, level in enumerate(self._levels))
        return [level[sibling] for level, sibling in siblings if sibling < len(level)]


def root_from_path(leaf: bytes, index: int, size: int, path: Sequence[bytes]) -> bytes | None:
    """Returns the root that an inclusion proof leads to, or None if it cannot fit that place."""
    if not 0 <= index < size:
        return None
    steps, last = list(reversed(path)), size - 1
    while last:
        if index ^ 1 <= last:
            if not steps:
                return None
            leaf = node_hash(steps.pop(), leaf) if index & 1 else node_hash(leaf, steps.pop())
        index, last = index >> 1, last >> 1
    return None if steps else leaf


def left_siblings(index: int, size: int, path: Sequence[bytes]) -> list[bytes]:
    """Picks from a leaf's path the `edge` of the tree of all the leaves before it."""
    heights = range((size - 1).bit_length())
    paired = [height for height in heights if (index >> height) ^ 1 <= (size - 1) >> height]
    return [node for height, node in zip(paired, path, strict=False) if index >> height & 1][::-1]
