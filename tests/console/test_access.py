import re

import pytest

from support.api import Api

PAGES = ("", "actions", "action?id=a", "calls", "runs", "run?id=r", "events")


@pytest.fixture
def waiting(client):
    return client.submit("refund", {"amount": 200, "card": "4242"}, action_id="a", run="r")


def approve(web, action, headers=None, **changes):
    form = {"csrf": web.csrf, "verb": "approve", "digest": action.digest} | changes
    return web.post("/action", params={"id": action.action_id}, data=form, headers=headers)


def test_without_a_sign_in_every_page_is_the_form_under_a_strict_policy(api, waiting):
    for page in PAGES:
        response = api.anonymous.get(f"/{page}")
        assert 'id="sign-in"' in response.text and "4242" not in response.text
        policy = response.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy and response.headers["cache-control"] == "no-store"


def test_only_an_intact_approval_from_the_console_itself_counts(api, client, person, waiting):
    web, other = person("approver"), person("approver")
    refused = [
        (approve(web, waiting, csrf=""), 403),
        (approve(web, waiting, csrf=other.csrf), 403),
        (approve(web, waiting, {"Sec-Fetch-Site": "same-site"}), 403),
        (approve(web, waiting, digest="0" * 64), 409),
        (approve(web, waiting, digest=""), 400),
        (approve(web, waiting, verb="erase"), 400),
        (approve(person("agent"), waiting), 403),
        (approve(person("auditor"), waiting), 403),
        (approve(person("admin", "other"), waiting), 404),
        (web.post("/action?id=a", content=b"\xff"), 400),
        (api.anonymous.post("/action?id=a", data={"verb": "deny"}), 403),
    ]
    for response, status in refused:
        assert response.status_code == status and 'role="alert">' in response.text
    assert client.action("a").status == "awaiting_approval"
    assert [approve(web, waiting).status_code for _ in range(2)] == [303, 303]
    assert [event.type for event in client.history("a")].count("action.approved") == 1


def test_a_key_cannot_approve_what_it_asked_for(api, client, person):
    web = person("admin")
    request = {"action_id": "own", "capability": "refund", "args": {"amount": 200}}
    api.using(web.key).post("/v1/actions", json=request)
    assert 'value="approve"' not in web.get("/").text
    assert approve(web, client.action("own")).status_code == 403


def test_roles_decide_who_sees_buttons_bodies_and_the_past(client, person, waiting):
    client.submit("refund", {"amount": 200}, action_id="b")
    client.approve("b", by="ops", note="a private remark")
    for role, decides, audits in [
        ("agent", False, False),
        ("approver", True, False),
        ("auditor", False, True),
    ]:
        web = person(role)
        assert ('value="approve"' in web.get("/").text) == decides
        assert ("a private remark" in web.get("/action?id=b").text) == audits
        assert web.get("/actions?at=1").status_code == (200 if audits else 403)
        past = web.get("/action?id=a&at=0s")
        links = re.findall(r'<a [^>]*href="\.(/[^"]*)"', past.text.replace("&amp;", "&"))
        assert {web.get(link).status_code for link in links} == {200}


def test_another_tenant_sees_nothing(person, waiting):
    web = person("admin", "other")
    for page in PAGES:
        response = web.get(f"/{page}")
        assert response.status_code == (404 if "id=" in page else 200)
        assert "4242" not in response.text and "action?id=a" not in response.text


def test_a_sign_in_holds_on_every_server_until_it_is_revoked_or_ended(shop, api, person, server):
    kept, ended, revoked = (person() for _ in range(3))
    copied = dict(ended.cookies)
    assert ended.post("/sign-out", data={"csrf": ended.csrf}).status_code == 303
    ended.cookies.update(copied)
    api.revoke(revoked)
    second = Api(shop).url
    assert "Sign out" in kept.get(second).text
    assert 'id="sign-in"' in ended.get(second).text
    assert "has been revoked" in revoked.get(second).text
    stored = [server.redis.get(name).decode() for name in server.redis.keys("cf:session:*")]
    assert stored and kept.key[-48:] not in "".join([*stored, *kept.cookies.values()])


def test_signing_in_needs_its_form_and_a_key_and_leads_only_to_the_console(api):
    key, web = api.caller().key, api.using(None)
    assert web.post("/sign-in", data={"key": key}).status_code == 403
    csrf = re.search(r'name="csrf" value="(\w+)"', web.get("/").text)[1]
    wrong = web.post("/sign-in", data={"csrf": csrf, "key": key[:-1]})
    assert wrong.status_code == 403 and "not a Counterfoil key" in wrong.text
    assert key[:-1] not in wrong.text
    for target, reached in [
        ("./action?id=a%2Fb", "./action?id=a%2Fb"),
        ("//example.invalid", "./"),
        ("https://example.invalid", "./"),
        ("./\\example.invalid", "./"),
    ]:
        form, tls = {"csrf": csrf, "key": f" {key} "}, {"X-Forwarded-Proto": "https"}
        response = web.post("/sign-in", params={"next": target}, data=form, headers=tls)
        assert response.headers["location"] == reached
        flags = set(response.headers["set-cookie"].split("; "))
        assert {"HttpOnly", "SameSite=lax", "Secure"} <= flags
