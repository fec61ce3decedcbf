"""The statements of docs/sql.md run, and give the right answers."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
import pytest

from counterfoil.ledger.history.views.columns import VIEWS
from counterfoil.producers.api_keys import create_key
from history.stories import configure, tell

MANUAL = (Path(__file__).parents[2] / "docs" / "sql.md").read_text()
QUESTIONS, ROLES = MANUAL.split("\n## Questions\n")[1].split("\n## A role for")


def statements(text):
    return re.findall(r"```sql\n(.*?)```", text, re.DOTALL)


async def a_day_in_the_shop(story):
    client = story.client
    for id_, amount, order, email, run in [
        ("a", 20, 1, "Ann@example.com", "small"),
        ("b", 45.5, 2, "bob@example.com", "large"),
        ("c", 5, 2, "bob@example.com", "large"),
        ("gone", 1, 3, "eve@example.com", None),
    ]:
        args = {"order": order, "email": email}
        await story.refund(id_, amount, "happened", run=run, args=args, receipt_id=f"re_{id_}")
    await story.refund("lost", 7, "unclear", args={"order": 1, "email": "ann@example.com"})
    await story.refund("asking", 101)
    await story.refund("agreed", 102)
    await client.approve("agreed", by="ops", note="Checked.")
    await story.refund("a", 21)
    await story.refund("dear", 5_000)
    await client.submit("sms.send", {}, action_id="sms")
    await story.attempt("sms", "happened")
    for call_id, event in [("c1", "transfer_cancelled"), ("c2", "transfer_bridged")]:
        await story.deliver(event, call_id)
        await story.deliver("call_ended", call_id)
    await client.erase("action", "gone", by="privacy")
    await create_key(story.tenant, "agent", "bot", "ops")


# Each has the values of the parameters, and the first columns of each row as text.
ANSWERS = {
    "Was this customer refunded?": (
        ["ANN@example.com"],
        ["a succeeded 20 re_a", "lost unknown 7 None"],
    ),
    "What happened to this order?": (["2"], ["b succeeded", "c succeeded"]),
    "Whose is this receipt?": (["re_b"], ["default b bob@example.com"]),
    "Which calls were never put through?": ([], ["c1 cancelled"]),
    "What did the provider tell us about this call?": (["c2"], ["transfer_bridged", "call_ended"]),
    "What is waiting for a person?": ([], ["lost unknown", "asking awaiting_approval"]),
    "What did each capability cost last month?": (
        [],
        ["refund.issue usd 51.5", "sms.send messages 1", "sms.send usd 0.25"],
    ),
    "How many actions were there each day?": ([], ["DAY refund.issue 8", "DAY sms.send 1"]),
    "Which runs cost the most?": ([], ["default large 50.5", "default small 20"]),
    "Was any order refunded twice?": ([], ["default 2 2"]),
    "Which refunds should be on the provider's statement?": (
        ["default"],
        ["re_b 45.5", "re_c 5", "re_gone None", "re_a 20"],
    ),
    "Who approved what?": ([], ["ops agreed AT Checked."]),
    "Why were requests refused?": ([], ["arguments_changed 1", "budget_exceeded 1"]),
    "What was erased, and by whom?": ([], ["action:gone privacy action"]),
}


def word(value):
    if isinstance(value, datetime):
        return "AT"
    return str(value) if isinstance(value, str | dict | None) else f"{float(value):g}"


def test_each_question_gets_the_right_answer(local, tmp_path, server, history_url):
    local.history_url = history_url
    other = "-- PostgreSQL" if history_url.startswith("sqlite") else "-- SQLite"
    last_month = datetime.now(UTC).replace(day=1) - timedelta(days=10)
    then_us = int(last_month.timestamp()) * 10**6

    async def ask(story):
        await a_day_in_the_shop(story)
        await story.sql("SELECT 1")
        # The actions are moved into the last month. The refund of 20 still finishes today.
        ((first_us,),) = local.sql("SELECT min(time_us) FROM action_rows")
        local.sql(f"UPDATE action_rows SET time_us = time_us - {first_us - then_us}")
        local.sql(
            "UPDATE action_rows SET finished_us = time_us "
            "WHERE finished_us > 0 AND cost NOT LIKE '%20%'"
        )
        sections = dict(part.split("\n", 1) for part in QUESTIONS.split("\n### ")[1:])
        assert list(sections) == list(ANSWERS)
        for title, (parameters, expected) in ANSWERS.items():
            (query,) = (one for one in statements(sections[title]) if other not in one)
            rows = await story.sql(query, *parameters)
            day, width = f"{last_month:%Y-%m-%d}", expected[0].count(" ") + 1
            cells = [["DAY" if str(v) == day else word(v) for v in row.values()] for row in rows]
            found = [" ".join(row[:width]) for row in cells]
            assert found == expected, title
        for view in VIEWS:
            (row,) = await story.sql(f"SELECT * FROM {view} LIMIT 1")
            listed = re.search(rf"^\| `{view}` \|.*\|(.*)\|$", MANUAL, re.MULTILINE)[1]
            assert list(row) == ["tenant", *re.findall(r"`(\w+)`", listed)]

    tell(configure(tmp_path, history_url), server.url, ask)


@pytest.fixture
def administrator(any_history):
    with psycopg.connect(url := any_history("postgres"), autocommit=True) as connection:
        yield url, connection
        connection.execute("DROP SCHEMA IF EXISTS acme, counterfoil CASCADE")
        connection.execute("DROP ROLE IF EXISTS reports, acme_reports, keeper")


def test_the_roles_read_the_views_and_nothing_beneath(administrator, tmp_path, server):
    url, admin = administrator
    admin.execute(
        "CREATE ROLE keeper LOGIN PASSWORD 'k'; CREATE SCHEMA counterfoil AUTHORIZATION keeper"
    )
    config = configure(
        tmp_path, re.sub("//.*@", "//keeper:k@", url) + "?dbname=" + admin.info.dbname
    )
    tell(config, server.url, a_day_in_the_shop)
    tell(config, server.url, lambda story: story.refund("theirs", 1, "happened"), "acme")
    for statement in statements(ROLES):
        admin.execute(statement)
    tables = admin.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'counterfoil'")
    tables = [name for (name,) in tables]
    states = admin.execute("SELECT value FROM counterfoil.fields WHERE name LIKE 'key:%'")
    key_hash = re.search(rb"[0-9a-f]{64}", states.fetchone()[0])[0].decode()

    for role, tenants in [("reports", {"default", "acme"}), ("acme_reports", {"acme"})]:
        login = {"user": role, "password": "change me", "dbname": admin.info.dbname}
        with psycopg.connect(url, autocommit=True, **login) as reader:
            rows = [row for view in VIEWS for row in reader.execute(f"SELECT * FROM {view}")]
            assert {row[0] for row in rows} == tenants
            assert key_hash not in str(rows) and "a literal in the config" not in str(rows)
            reads = (f"SELECT * FROM counterfoil.{table}" for table in tables)
            for forbidden in (*reads, "CREATE TABLE mine (a int)"):
                with pytest.raises(psycopg.errors.InsufficientPrivilege):
                    reader.execute(forbidden)
