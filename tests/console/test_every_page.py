"""Every page of the demo's shop: under each role, for a second tenant, and in real Chromium."""

import json
import re

import httpx
import pytest
from axe_playwright_python.base import AXE_SCRIPT

from counterfoil.ops.bench import console as bench
from counterfoil.ops.console import routes
from support.browser import DESKTOP, PHONE
from support.project import COUNTERFOIL, Project

EVERYONE = ("agent", "approver", "auditor", "admin")
DECIDERS = ("approver", "admin")
# Each page has the roles that may open it, and a text of the shop's that it must show them.
PAGES = {
    "": (EVERYONE, "sms-4136"),
    "approvals": (EVERYONE, "credit-31"),
    "review?id=credit-31": (EVERYONE, "1 of the 2 people needed"),
    "amend?id=account-1": (DECIDERS, "customer12@example.com"),
    "search?q=customer7": (EVERYONE, "credit-31"),
    "actions?capability=credit.grant": (EVERYONE, "250.00 usd"),
    "action?id=credit-31": (EVERYONE, "customer7@example.com"),
    "calls": (EVERYONE, "call_101"),
    "call?id=call_101": (EVERYONE, "call_101"),
    "runs?q=chat": (EVERYONE, "chat-looping"),
    "run?id=chat-looping": (EVERYONE, "order.find"),
    "bulk?verb=deny&capability=credit.grant": (DECIDERS, "credit-31"),
    "waiting": (EVERYONE, "ring-2"),
    "pauses": (EVERYONE, "email.*"),
    "budgets": (EVERYONE, None),
    "budget?id=per-customer": (EVERYONE, None),
    "sources": (EVERYONE, None),
    "source?id=payments": (EVERYONE, None),
    "webhooks?source=calls": (EVERYONE, "call_analyzed"),
    "webhook?id={webhook}": (EVERYONE, "remind-in_901"),
    "redeliver?id=payments": (("admin",), None),
    "events?q=credit": (EVERYONE, "credit-31"),
    "zone": (EVERYONE, None),
}
# The markup is the same on a phone, so only the rules that depend on the styles are checked again.
OF_LOOKS = {"runOnly": ["color-contrast", "target-size", "link-in-text-block"]}
# Loading axe costs more than running it, so each page takes the place of the last in one document.
# Rows of one list are all alike, and axe takes long over each, so only the first few stay.
CHECK = """async ([address, rules]) => {
    const response = await fetch(address);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    document.title = fresh.title;
    document.body = fresh.body;
    for (const each of document.querySelectorAll("noscript")) each.remove();
    const { scrollWidth, clientWidth } = document.documentElement;
    // A style that was meant for another page can hide a text that this one needs.
    const meantToHide = "[hidden], [hidden] *, datalist, .sieve > summary, .small-screens";
    const lost = [...document.querySelectorAll(`main :not(${meantToHide})`)].filter(each =>
        each.textContent.trim() && getComputedStyle(each).display == "none" && clientWidth > 800);
    const repeats = ":is(tr, option, .rows li, article):nth-of-type(n+4)";
    for (const each of document.querySelectorAll(repeats)) each.remove();
    const { violations } = await axe.run({ ...rules, resultTypes: ["violations"], preload: false });
    const faults = violations.map(fault => `${fault.id}: ${fault.nodes[0].html.slice(0, 120)}`);
    faults.push(...lost.slice(0, 3).map(each => `hidden: ${each.outerHTML.slice(0, 120)}`));
    return scrollWidth > clientWidth ? ["too wide", ...faults] : faults;
}"""


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """Gives its address, a client for each role and for the other tenant, and a webhook's id."""
    project = Project(tmp_path_factory.mktemp("demo") / "project")
    with project.exits:
        server = project.spawn(COUNTERFOIL, "demo", "console", "--json")
        shop, people = json.loads(server.stdout.readline()), {}
        for key in shop["keys"]:
            web = httpx.Client(base_url=shop["url"], timeout=60, verify=False, trust_env=False)
            csrf = re.search(r'name="csrf" value="(\w+)"', web.get("/").text)[1]
            assert web.post("/sign-in", data={"csrf": csrf, "key": key["key"]}).is_redirect
            project.exits.callback(web.close)
            people.setdefault(key["role"] if key["tenant"] == "shop" else "outsider", web)
        listed = people["admin"].get("/webhooks?q=in_901").text
        yield shop["url"], people, re.search(r'webhook\?id=([^"]+)', listed)[1]


def test_the_table_has_every_page():
    assert {address.partition("?")[0] for address in PAGES} == set(routes._PAGES)


def test_the_benchmark_times_every_page():
    assert {address[1:].partition("?")[0] for address in bench.PAGES.values()} >= set(routes._PAGES)


@pytest.mark.parametrize("address", PAGES)
def test_a_page_opens_for_its_roles_and_shows_another_tenant_nothing(demo, address):
    (roles, text), (_, people, webhook) = PAGES[address], demo
    address = address.format(webhook=webhook)
    for role in EVERYONE:
        response = people[role].get(f"/{address}")
        assert response.status_code == (200 if role in roles else 403), role
        assert not text or (text in response.text) == (role in roles), role
        assert role in DECIDERS or 'class="decision"' not in response.text, role
    for form in ({}, {"format": "csv"}):
        outside = people["outsider"].get(httpx.URL(f"/{address}").copy_merge_params(form))
        assert outside.status_code in (200, 404)
        assert not text or text in address or text not in outside.text


@pytest.mark.parametrize(
    ("device", "scheme", "rules"),
    [(DESKTOP, "light", {}), (PHONE, "dark", OF_LOOKS)],
    ids=["desktop", "phone"],
)
def test_every_page_passes_axe_and_fits_the_screen(demo, new_page, device, scheme, rules):
    (url, people, webhook), page = demo, new_page(device, color_scheme=scheme)
    page.goto(url)
    page.evaluate(AXE_SCRIPT)
    faults = {"the sign-in form": page.evaluate(CHECK, ["./", rules])}
    cookies = people["admin"].cookies.items()
    page.context.add_cookies([{"name": n, "value": value, "url": url} for n, value in cookies])
    for address in (*PAGES, "action?id=absent"):
        faults[address] = page.evaluate(CHECK, [f"./{address.format(webhook=webhook)}", rules])
    assert {address: found for address, found in faults.items() if found} == {}
