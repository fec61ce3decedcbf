"""A verifier written from docs/format.md alone: `independent_verifier.py EXPORT|PROOF KEY`."""

import base64
import hashlib
import json
import sys
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


def sha256(*parts):
    return hashlib.sha256(b"".join(parts)).digest()


def require(holds, what):
    if not holds:
        sys.exit(f"bad {what}")


def lines(path):
    return path.read_bytes().split(b"\n")[:-1]


def left_size(count):
    k = 1
    while 2 * k < count:
        k *= 2
    return k


def root(leaves):
    if len(leaves) == 1:
        return sha256(b"\x00", leaves[0])
    k = left_size(len(leaves))
    return sha256(b"\x01", root(leaves[:k]), root(leaves[k:]))


def root_by_path(line, index, count, path):
    if count == 1:
        require(not path, "path")
        return sha256(b"\x00", line)
    k = left_size(count)
    if index < k:
        return sha256(b"\x01", root_by_path(line, index, k, path[:-1]), path[-1])
    return sha256(b"\x01", path[-1], root_by_path(line, index - k, count - k, path[:-1]))


def body_digest(salt, body):
    return base64.urlsafe_b64encode(sha256(bytes.fromhex(salt), body)).decode().rstrip("=")


def signed_lines(note, key):
    text, signatures = note.split("\n\n")
    _, key_id, encoded = key.split("+", 2)
    typed_key = base64.b64decode(encoded)
    require(sha256(b"counterfoil\n", typed_key)[:4].hex() == key_id, "key id")
    signature = base64.b64decode(signatures.removeprefix("\u2014 counterfoil "))
    require(signature[:4].hex() == key_id, "signer")
    Ed25519PublicKey.from_public_bytes(typed_key[1:]).verify(signature[4:], f"{text}\n".encode())
    return text.split("\n")


def follow(notes_and_keys, trusted):
    for note, key in notes_and_keys:
        text, last_is_trusted = signed_lines(note, key), key == trusted
        if last_is_trusted and len(text) == 4:
            trusted = text[3].removeprefix("successor ")
    require(last_is_trusted, "key")


def check_bodies(events, bodies):
    erased = {seq for e in events if e["type"] == "body.erased" for seq in e["data"]["events"]}
    due = {
        e["seq"]: e["body_digest"] for e in events if e["body_digest"] and e["seq"] not in erased
    }
    require(due == {seq: body_digest(*body) for seq, body in bodies.items()}, "body")
    for event in events:
        if event["type"] == "action.admitted" and event["seq"] in bodies:
            salt, body = bodies[event["seq"]]
            args = json.loads(body, parse_float=lambda n: int(f) if (f := float(n)) % 1 == 0 else f)
            request = {"args": args["args"], "capability": event["data"]["capability"]}
            text = json.dumps(request, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
            digest = sha256(bytes.fromhex(salt), text.encode()).hex()
            require(digest == event["data"]["digest"], "action digest")


def bodies_in(folder):
    return {
        (found := json.loads(line))["seq"]: (found["salt"], line.partition(b'"body":')[2][:-1])
        for line in lines(folder / "bodies.jsonl")
    }


def verify_export(folder, pinned):
    manifest = json.loads((folder / "manifest.json").read_bytes())
    leaves = lines(folder / "events.jsonl")
    checkpoints = [json.loads(line) for line in lines(folder / "checkpoints.jsonl")]
    require((manifest["format"], manifest["version"]) == ("counterfoil-export", 1), "format")
    require(manifest["events"] == len(leaves) == checkpoints[-1]["size"], "count")
    require(manifest["checkpoints"] == len(checkpoints), "count")
    people_key, events = base64.b64decode(manifest["people_key"]), list(map(json.loads, leaves))
    for seq, event in enumerate(events, 1):
        require(event["seq"] == seq, "order")
        require(event["nonce"] == sha256(people_key, b"nonce %d" % seq).hex()[:32], "nonce")
    check_bodies(events, bodies_in(folder))
    origin = f"counterfoil/{manifest['tenant']}/{sha256(people_key, b'origin').hex()[:32]}"
    before = 0
    for checkpoint in checkpoints:
        size = checkpoint["size"]
        text = [origin, str(size), base64.b64encode(root(leaves[:size])).decode()]
        require(checkpoint["note"].split("\n")[:3] == text, "root")
        marks = b"".join(root([leaf])[:4] for leaf in leaves[before:size])
        require(base64.b64decode(checkpoint["marks"]) == marks, "marks")
        before = size
    follow(((checkpoint["note"], checkpoint["key"]) for checkpoint in checkpoints), pinned)
    return len(events)


def verify_extract(folder, pinned):
    manifest = json.loads((folder / "manifest.json").read_bytes())
    leaves = lines(folder / "events.jsonl")
    note, events = (folder / "checkpoint.txt").read_text(), list(map(json.loads, leaves))
    signed = [(handover["checkpoint"], handover["key"]) for handover in manifest["handovers"]]
    follow([*signed, (note, manifest["key"])], pinned)
    size, signed_root = int(note.split("\n")[1]), base64.b64decode(note.split("\n")[2])
    first, last = manifest["first"], manifest["last"]
    require([event["seq"] for event in events] == list(range(first, last + 1)), "order")
    left, path = (list(map(base64.b64decode, manifest[name])) for name in ("left", "path"))
    require(root_by_path(leaves[-1], last - 1, size, path) == signed_root, "root")

    def subtree(start, count):
        if start + count < first:
            return left.pop(0)
        if count == 1:
            return root([leaves[start + 1 - first]])
        k = left_size(count)
        return sha256(b"\x01", subtree(start, k), subtree(start + k, count - k))

    start, count = 0, size
    while count > 1:
        k, sibling = left_size(count), path.pop()
        if last - 1 < start + k:
            count = k
        else:
            require(subtree(start, k) == sibling, "root")
            start, count = start + k, count - k
    since, until = manifest["since"] or "", manifest["until"] or "~"
    require(first == 1 or events[0]["at"] < since, "start")
    require(events[-1]["at"] >= until if manifest["until"] else last == size, "end")
    inside = [event for event in events if since <= event["at"] < until]
    later = [event | {"body_digest": None} for event in events[-1:] if event not in inside]
    for item in map(json.loads, lines(folder / "erasures.jsonl")):
        later.append(json.loads(item["line"]))
        steps = list(map(base64.b64decode, item["path"]))
        reached = root_by_path(item["line"].encode(), later[-1]["seq"] - 1, size, steps)
        require(reached == signed_root, "erasure")
    check_bodies(inside + later, bodies_in(folder))
    return len(inside)


def verify_proof(path, pinned):
    proof = json.loads(path.read_bytes())
    require((proof["format"], proof["version"]) == ("counterfoil-proof", 1), "format")
    follow(
        ((signed["checkpoint"], signed["key"]) for signed in (*proof["handovers"], proof)), pinned
    )
    _, size, signed_root = proof["checkpoint"].split("\n")[:3]
    events, bodies = [], {}
    for item in proof["events"]:
        event, steps = json.loads(item["line"]), list(map(base64.b64decode, item["path"]))
        reached = root_by_path(item["line"].encode(), event["seq"] - 1, int(size), steps)
        require(reached == base64.b64decode(signed_root), "root")
        before = events[-1]["seq"] if events else 0
        require((event["subject"], event["prev"]) == (proof["subject"], before), "order")
        events.append(event)
        if item["salt"]:
            bodies[event["seq"]] = item["salt"], item["body"].encode()
    check_bodies(events, bodies)
    return len(events)


if __name__ == "__main__":
    sys.modules["counterfoil"] = None  # Importing it is now an error.
    target = Path(sys.argv[1])
    of_folder = verify_extract if (target / "marks.txt").exists() else verify_export
    print((of_folder if target.is_dir() else verify_proof)(target, sys.argv[2]))
