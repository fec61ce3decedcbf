"""`erase` says where the erased bytes may still be."""


def test_erasing_names_postgresql_only_if_it_holds_the_history(project, history_url):
    project.configure({"id": "do", "handler": "builtins:dict"}, store={"history": history_url})
    client = project.client()
    client.submit("do", {"name": "Ada"}, action_id="a")
    client.cancel("a")
    said = project.cli("erase", "action", "a").out
    assert "BGREWRITEAOF" in said
    assert ("VACUUM FULL" in said) == history_url.startswith("postgresql")
