from hashlib import sha256

from counterfoil.ledger.audit.merkle import Levels, Tree, leaf_hash, root_from_path


def split(count):
    return 1 << (count - 1).bit_length() - 1


def defined_root(leaves):
    """The recursive definitions of RFC 9162, 2.1.1 and 2.1.3.1."""
    if len(leaves) == 1:
        return sha256(b"\0" + leaves[0]).digest()
    k = split(len(leaves))
    return sha256(b"\1" + defined_root(leaves[:k]) + defined_root(leaves[k:])).digest()


def defined_path(index, leaves):
    if len(leaves) == 1:
        return []
    k = split(len(leaves))
    if index < k:
        return [*defined_path(index, leaves[:k]), defined_root(leaves[k:])]
    return [*defined_path(index - k, leaves[k:]), defined_root(leaves[:k])]


def test_roots_and_paths_are_those_that_the_rfc_defines():
    tree, leaves = Tree(), []
    for size in range(1, 40):
        leaves.append(b"%d" % size)
        tree.add(leaf_hash(leaves[-1]))
        levels, root = Levels(list(map(leaf_hash, leaves))), defined_root(leaves)
        assert tree.root() == levels.root == root
        for index, leaf in enumerate(map(leaf_hash, leaves)):
            path = levels.path(index)
            assert path == defined_path(index, leaves)
            assert root_from_path(leaf, index, size, path) == root
            assert root_from_path(leaf, index ^ 1, size, path) != root
            assert root_from_path(leaf, index, size, [*path, root]) is None
