"""An event as one line of JSON. An export holds these lines, and the Merkle tree hashes them."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha256
from typing import Any, NamedTuple

import orjson

from ..errors import LogDamaged
from ..events.bodies import Body
from ..events.catalogue import Type
from ..events.envelope import VERSION
from ..formats import values
from ..formats.strict_json import without_repeats
from ..formats.units import parse_time, to_datetime
from ..store.log import FIELDS, Log, StoredEntry, from_the_future

_EVENT = (
    b'{"seq":%d,"at":"%b","type":%b,"subject":%b,"actor":%b,"data":%b,'
    b'"version":%d,"prev":%d,"body_digest":%b,"nonce":"%b"}'
)
_BODY = re.compile(rb'\{"seq":([1-9][0-9]{0,17}),"salt":"([0-9a-f]{32})","body":(\{.*\})\}')
_FOREIGN_ESCAPE = re.compile(rb"\\u(?!00[01])")  # We write `\u` only for control characters.
_ERASED = Type.ERASED.encode()
_VERSION = b"%d" % VERSION


class Row(NamedTuple):
    seq: int  # It is 0 if the line does not say.
    line: bytes  # It is empty if what was read is not an event.
    body_digest: str = ""
    erases: Sequence[int] = ()


@lru_cache(maxsize=16)  # A commit's events share their time.
def _time(at_us: bytes) -> bytes:
    return to_datetime(int(at_us)).isoformat(timespec="microseconds")[:-6].encode() + b"Z"


def exact_time(time_us: int | None) -> str | None:
    """Writes a time as an event's line has it."""
    return None if time_us is None else _time(b"%d" % time_us).decode()


@lru_cache(maxsize=256)  # The same few types and actors come again and again.
def _quoted_name(name: bytes) -> bytes:
    return orjson.dumps(name.decode())


def _erased_events(data: Any) -> list[int]:
    if not all(type(seq) is int for seq in data["events"]):
        raise ValueError("it names no events")
    return list(data["events"])


def _require_known(seq: int, version: int) -> None:
    if version > VERSION:
        raise from_the_future(seq, f"version {version}")


def stored_row(entry: StoredEntry, people_key: bytes) -> Row:
    """Builds the line for an entry of the stream.

    The line has a secret nonce, or a proof's hashes would let its reader test guesses about the
    events next to the proven one.
    """
    entry_id, fields = entry
    seq, quoted = int(entry_id[: entry_id.index(b"-")]), orjson.dumps
    try:
        if fields[0] == b"v" and fields[1] != _VERSION:
            _require_known(seq, int(fields[1]))
        version, at, prev, type_, subject, actor, data, body = fields[1::2]
        if fields[::2] != FIELDS or entry_id[-2:] != b"-0":
            return Row(seq, b"")
        digest = body.decode()
        line = _EVENT % (
            seq,
            _time(at),
            _quoted_name(type_),
            quoted(subject.decode()),
            _quoted_name(actor),
            data,
            int(version),
            int(prev),
            quoted(digest or None),
            sha256(b"%bnonce %d" % (people_key, seq)).hexdigest()[:32].encode(),
        )
        return Row(
            seq, line, digest, _erased_events(orjson.loads(data)) if type_ == _ERASED else ()
        )
    except (ValueError, OverflowError, LookupError, TypeError):
        return Row(seq, b"")


async def stored_rows(log: Log, people_key: bytes, after: int, until: int) -> list[Row]:
    """Returns exactly these events, and raises LogDamaged if any is missing or unreadable."""
    entries = await log.connection.call("XRANGE", log.keys.log, after + 1, until)
    entries = await log.with_older(after, until, until - after, entries)
    rows = [stored_row(entry, people_key) for entry in entries]
    if len(rows) != until - after or not all(row.line for row in rows):
        raise LogDamaged(
            f"The log of tenant {log.tenant!r} is damaged between events {after + 1} and {until}. "
            "`counterfoil verify` says where."
        )
    return rows


def as_written(line: bytes) -> bytes:
    """Undoes what an editor or a JSON tool does in passing: line ends, spaces and escapes."""
    line = line.strip()
    if line.startswith(b'{"seq":') and line[7:8].isdigit() and not _FOREIGN_ESCAPE.search(line):
        return line
    try:
        return values.encode(json.loads(line, object_pairs_hook=without_repeats))
    except (ValueError, RecursionError):
        return line


def exported_row(line: bytes) -> Row:
    try:
        event = orjson.loads(line)
        seq, digest = event["seq"], event["body_digest"] or ""
        if type(seq) is not int or seq < 1 or type(digest) is not str:
            return Row(0, b"")
        erases = _erased_events(event["data"]) if event["type"] == Type.ERASED else ()
        return Row(seq, line, digest, erases)
    except (ValueError, LookupError, TypeError):
        return Row(0, b"")


def to_stored(row: Row, people_key: bytes) -> list[str]:
    """Returns the seq and field values to store, so that an imported event gives the same line."""
    try:
        event = orjson.loads(row.line)
        _require_known(row.seq, event["version"])
        # The data is sliced out, since encoding it again could spell a number differently.
        data = row.line[row.line.index(b',"data":') + 8 : row.line.rindex(b',"version":')]
        texts = [str(event["version"]), str(parse_time(event["at"])), str(event["prev"])]
        texts += (event["type"], event["subject"], event["actor"], data.decode(), row.body_digest)
        fields = [
            part for pair in zip(FIELDS, map(str.encode, texts), strict=True) for part in pair
        ]
        if stored_row((b"%d-0" % row.seq, fields), people_key).line == row.line:
            return [str(row.seq), *texts]
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise LogDamaged(f"Event {row.seq} is not as Counterfoil writes one, so it cannot be imported.")


def body_line(seq: int, body: Body) -> bytes:
    return b'{"seq":%d,"salt":"%b","body":%b}' % (seq, body.salt.hex().encode(), body.data)


def parse_body_line(line: bytes) -> tuple[int, Body] | None:
    match = _BODY.fullmatch(line)
    return (int(match[1]), Body(bytes.fromhex(match[2].decode()), match[3])) if match else None
