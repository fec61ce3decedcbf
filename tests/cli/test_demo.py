import sys


def test_one_part_of_the_demo_runs_alone_and_records_each_check(bare):
    result = bare.cli("demo", "outcomes", "--json")
    assert result.code == 0 and len(result.records) > 3
    assert {(record["part"], record["passed"]) for record in result.records} == {("outcomes", True)}


def test_a_failed_check_fails_the_demo(bare):
    credulous = (
        "from counterfoil.projections.claims import statements;"
        "statements._differences = lambda *_: ();"
        "from counterfoil.ops.cli import main; main()"
    )
    demo = bare.spawn(sys.executable, "-c", credulous, "demo", "outcomes")
    assert 'FAILED  "I refunded $40" is contradicted' in demo.stdout.read()
    assert demo.wait() == 1
