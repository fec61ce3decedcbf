"""All that a release offered still works. Each folder is named for a version or a commit."""

import json
from pathlib import Path

import pytest
from releases import store
from releases.comparison import comparable
from releases.surface import surface

from support import eventually

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/surface.txt"))
every_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def needs(line):
    name, _, listed = line.partition(" needs (")
    return name, set(listed.removesuffix(")").split(", ")) - {""}


@every_release
def test_every_import_command_route_and_config_key_is_still_there(release):
    released = set((release / "surface.txt").read_text().splitlines())
    assert len(released) > 1000
    today = surface()
    # Whatever needs less today still takes what a release needed: other lines check that.
    needed_today = dict(needs(line) for line in today if " needs (" in line)
    relaxed = {
        line
        for line in released
        if " needs (" in line and needed_today.get(needs(line)[0], {None}) <= needs(line)[1]
    }
    assert sorted(released - today - relaxed) == []


@every_release
def test_the_same_requests_still_write_the_same_keys_and_bytes(release, project):
    """An old process reads what a new one writes, during a rolling deploy and after a rollback."""
    released = list(map(json.loads, (release / "store.jsonl").read_text().splitlines()))
    assert comparable(store.write(project)) == comparable(released)
    assert sorted(project.notes()) == (release / "keys_sent.txt").read_text().splitlines()


@pytest.fixture
def inherited(release, project):
    """A client of the store that the release left behind."""
    store.set_up(project)
    store.load(release / "store.jsonl", project.url)
    return project.client()


@every_release
def test_its_log_gives_the_very_states_and_indexes_that_it_stored(project, inherited):
    assert project.cli("rebuild", "--check").code == 0
    assert inherited.budget("all").spent == {"usd": 10.5}
    assert inherited.call("c1").phase == "started"


@every_release
def test_its_requests_and_webhooks_are_recognised_as_repeats(inherited):
    before = len(list(inherited.events()))
    repeats = {then: store.submit(inherited, then) for then in store.STATUSES}
    assert {then: action.status for then, action in repeats.items()} == store.STATUSES
    assert repeats["pay"].receipt.output == repeats["pay"].args
    assert store.deliver(inherited).duplicate
    assert len(list(inherited.events())) == before


@every_release
def test_its_unfinished_work_goes_on_once_and_under_the_same_keys(release, project, inherited):
    ids = {then: store.submit(inherited, then).action_id for then in store.STATUSES}
    inherited.retry(ids["fail"])
    inherited.approve(ids["ask"], by="ops")
    inherited.resolve(ids["crash"], "succeeded", note="Found.")
    inherited.resolve(ids["pend"], "succeeded", note="Found.")
    project.worker()
    eventually(lambda: inherited.budget("all").spent == {"usd": 63})
    sent = dict(note.split() for note in project.notes())
    assert len(project.notes()) == 3 and sent.keys() == {ids["fail"], ids["ask"], ids["wait"]}
    assert f"{ids['fail']} {sent[ids['fail']]}" in (release / "keys_sent.txt").read_text()
