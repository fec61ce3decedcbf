"""How long questions take on a long history: pages, counts, CSV, `compare` and a distant past."""

import asyncio
import itertools
import subprocess
import time
from functools import partial
from typing import Any

from ...producers import AsyncClient
from ...projections.queries.action_list import ActionList
from ...projections.queries.actions import count_by_status
from ...projections.queries.limits import list_budgets
from ...projections.queries.pages import Paging
from ...projections.queries.past import Past, as_of
from .children import kill
from .measurements import BenchReport, idle_p50_ms, milliseconds, peak_megabytes
from .settling import Settling
from .systems import TENANT

_PAGE = 50  # As many as `get` and the console show.
_BY_DAY = "SELECT capability, date(created_at), count(*) FROM actions GROUP BY 1, 2"


def measure(report: BenchReport, name: str, system: Settling) -> None:
    """It first adds what no-ops lack: realistic refunds, phone calls and refusals."""
    no_ops = system.actions
    system.refunds(no_ops // 50, with_people=True)
    system.calls(max(1, no_ops // 2_000))
    system.client.submit_many(
        {"capability": "nothing", "action_id": f"refund-{order}", "args": {"amount": 1}}
        for order in range(0, no_ops, 1_000)
    )
    system.no_ops(no_ops // 100)  # What the searches look for must not be the newest of all.
    title = f"{name}, with {system.actions:,} actions"
    _pages(report, title, system, no_ops)
    _comparison(report, title, system, no_ops // 10)
    _spreadsheet(report, title, system, no_ops // 10)
    _distant_past(report, title, system)


def _pages(report: BenchReport, title: str, system: Settling, no_ops: int) -> None:
    server, port = system.serve()
    web = system.http_client(port, "admin")
    old = system.client.action(f"refund-{no_ops // 3}")
    refund: Any = next(system.client.actions(capability="refund"))
    email = refund.args["customer"]["email"]

    def timed(kind: str, query: dict[str, Any]) -> float:
        started = time.perf_counter()
        reply = web.get(f"/v1/{kind}", params=query).raise_for_status()
        taken = time.perf_counter() - started
        if bool(reply.json()["items"]) == (query.get("search") in ("no such thing", "zz")):
            raise RuntimeError(f"{query} gave a wrong answer.")
        return 1_000 * taken

    pages: dict[str, tuple[str, dict[str, Any]]] = {
        "no filter": ("actions", {}),
        "status and capability": ("actions", {"status": "succeeded", "capability": "refund"}),
        "until": ("actions", {"until": old.created_at.isoformat()}),
        "run": ("actions", {"run": refund.run}),
        "about": ("actions", {"about": email}),
        "receipt": ("actions", {"receipt": old.receipt and old.receipt.id}),
        "reason": ("actions", {"reason": "arguments_changed"}),
        "search, an old id": ("actions", {"search": old.action_id}),
        "search, an address": ("actions", {"search": email.upper()}),
        "search, in one of 50": ("actions", {"search": "example.com"}),
        "search, in nearly all": ("actions", {"search": "refund"}),
        "search, in none": ("actions", {"search": "no such thing"}),
        "webhooks": ("webhooks", {}),
        "search of payloads": ("webhooks", {"search": "+12025550100"}),
    }
    newest = {"limit": _PAGE, "newest_first": True}
    sides = {
        name: partial(idle_p50_ms, partial(timed, kind, query | newest), 5)
        for name, (kind, query) in pages.items()
    }
    medians = report.measure(f"{title}: a page of {_PAGE} over HTTP", "ms", dict(sides))
    report.target("the slowest, ms", max(medians), at_most=100)
    short = partial(timed, "actions", {"search": "zz"} | newest)
    report.measure(f"{title}: a search that is too short for the index", "ms", {"no match": short})
    counted, _ = report.measure(
        f"{title}: a count by day and capability",
        "ms",
        {
            "count_by, over HTTP": partial(timed, "actions", {"count_by": "day,capability"}),
            "the view, from Python": lambda: milliseconds(lambda: list(system.client.sql(_BY_DAY))),
        },
    )
    report.target("count_by, s", counted / 1_000, at_most=2)
    kill(server)


def _comparison(report: BenchReport, title: str, system: Settling, rows: int) -> None:
    actions = list(itertools.islice(system.client.actions(), rows))
    lines = (f"{action.receipt.id},20.00\n" for action in actions if action.receipt)
    (statement := system.folder / "statement.csv").write_text("".join(["id,Amount\n", *lines]))
    until = actions[-1].created_at.isoformat()
    del actions
    words = ("--capability", "nothing", "--id", "id", "--amount", "Amount=args.amount", "--json")
    command = system.command("compare", str(statement), *words, "--until", until)
    started = time.perf_counter()
    done = subprocess.run(command, capture_output=True)
    seconds = time.perf_counter() - started
    if (matched := done.stdout.count(b'"matched"')) != rows:
        raise RuntimeError(f"`compare` matched {matched} of {rows} rows. {done.stderr.decode()}")
    print(f"  {title}: `compare` of {rows:,} rows, once, from start to exit")
    report.target("s", seconds, at_most=30)


def _spreadsheet(report: BenchReport, title: str, system: Settling, tenth: int) -> None:
    until = system.client.action(f"refund-{tenth}").created_at.isoformat()
    small = peak_megabytes(system.command("get", "actions", "--csv", "--until", until))
    started = time.perf_counter()
    whole = peak_megabytes(system.command("get", "actions", "--csv"))
    print(f"  {title}: `get actions --csv`, once, in {time.perf_counter() - started:.0f} s")
    print(f"    peak memory: {small:.0f} MB for a tenth, and {whole:.0f} MB for all")
    report.target("ratio", whole / small, at_most=1.2)


def _distant_past(report: BenchReport, title: str, system: Settling) -> None:
    """Each side reads what the console's first page shows, as of the middle of the log."""

    async def first_page(*, replay: bool) -> tuple[float, object]:
        async with AsyncClient(system.config, system.server.url, TENANT) as client:
            tenant, started = await client._open(), time.perf_counter()
            past = await as_of(tenant, seq := system_head // 2)
            if replay:
                (last,) = await tenant.log.entries(seq - 1, 1)
                past = Past(tenant, seq, last.at_us, recent=False)
            page = await ActionList(past).page(Paging(_PAGE, newest_first=True))
            shown = page, await count_by_status(past), await list_budgets(past)
            return time.perf_counter() - started, shown

    system_head = system.head()
    quick, found = asyncio.run(first_page(replay=False))
    slow, expected = asyncio.run(first_page(replay=True))
    if found != expected:
        raise RuntimeError("History and a replay disagree about the past.")
    print(f"  {title}: a page, the counts and the budgets as of the middle of the log, once")
    print(f"    from history: {quick:.2f} s; by replaying, as with no history: {slow:.2f} s")
    report.target("times quicker", slow / quick, at_least=5)
