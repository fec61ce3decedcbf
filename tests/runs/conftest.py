import pytest

HANDLERS = """
def do(args):
    note(args.get("n", ""))
    if args.get("hold"):
        until(args["hold"])
    if args.get("fail"):
        raise Failed("no")
    return Receipt(id="r", output=args.get("output", {"n": args.get("n")}), usage=args.get("usage"))
"""


@pytest.fixture
def governed(project):
    """A client of a project with `pay`, which costs `args.usd`, `ping`, and the cached `read`."""

    def made(read=(), **sections):
        project.handlers(HANDLERS)
        project.configure(
            {"id": "pay", "handler": "handlers:do", "cost": {"usd": "args.usd"}},
            {"id": "ping", "handler": "handlers:do", "effect": "none"},
            {"id": "read", "handler": "handlers:do", "effect": "none", "cache": True, **dict(read)},
            **sections,
        )
        return project.client()

    return made
