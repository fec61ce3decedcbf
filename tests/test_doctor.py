"""What `doctor` says of a config that loads, and would not do what its author meant."""


def test_an_approval_that_looks_for_a_name_which_never_exists_is_pointed_out(project):
    approval = "override exists or amount > 5 or args.note exists"
    project.configure({"id": "pay", "http": {"url": "https://a.invalid"}, "approval": approval})
    warnings = [
        r["detail"] for r in project.cli("doctor", "--json").records if "never" in r["detail"]
    ]
    assert sorted(text.split()[-1] for text in warnings) == [
        "args.amount?",
        "args.override?",
    ]
