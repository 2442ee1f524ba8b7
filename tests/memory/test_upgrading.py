"""What release 0.2.0 inferred is judged again."""

import json
import shutil

import pytest

from tests.looking import assert_index_matches, drain
from tests.memory.talk import shown
from tests.store.make_released_data import RELEASED


@pytest.mark.sqlite
@pytest.mark.parametrize("form", ["folder", "archive"])
def test_wrong_inferences_go_and_what_people_decided_stays(open_lt, tmp_path, form):
    archive = json.loads((RELEASED / "0.2.0" / "inferred.json").read_bytes())
    if form == "folder":
        shutil.copytree(RELEASED / "0.2.0", tmp_path / "data")
    lt = open_lt(worker=False)
    if form == "archive":
        lt.import_user("bo", archive)
    drain(lt)
    assert lt.status("bo").failed == lt.status("bo").pending == 0
    assert_index_matches(lt)

    assert [each.request.text for each in lt.memories.hidden("bo")] == ["Please forget my address."]
    assert "Heron" not in shown(lt, "What is my address?", "bo")
    assert "555-0147-226" in shown(lt, "What is my phone number?", "bo")
    lt.memories.unhide("bo", lt.memories.hidden("bo")[0].id)
    drain(lt)
    held = {each.value: each for each in lt.memories.list("bo", project="south").items}
    assert set(held) == {
        "My address is 41 Heron Quay, Leith.",
        "I play the oboe.",
        "My phone number is 555-0147-226.",
        "I live in Lisbon.",
        "I like green tea.",
        "I'm allergic to kiwi.",
        "My wife Sana is a pharmacist.",
    }
    assert held["I'm allergic to kiwi."].pinned
    profile = lt.memories.profile("bo").profile
    assert (profile["name"], profile["location"]) == (None, "Lisbon")
    junk = next(each["key"] for each in archive["memories"] if each["value"] == "im FINE")
    assert [each.status for each in lt.memories.history("bo", junk)] == ["withdrawn"]
    assert lt.import_user("bo", archive).memories == 0


def test_a_long_session_is_judged_to_its_end(open_lt):
    archive = json.loads((RELEASED / "0.2.0" / "inferred.json").read_bytes())
    session = next(each for each in archive["sessions"] if each["messages"][0]["content"] == "im FINE")
    before = [session["messages"][0] | {"id": f"m{n}", "content": f"Step {n} is next."} for n in range(450)]
    session["messages"][:0] = before
    lt = open_lt(worker=False)
    lt.import_user("bo", archive)
    drain(lt)
    junk = next(each["key"] for each in archive["memories"] if each["value"] == "im FINE")
    assert [each.status for each in lt.memories.history("bo", junk)] == ["withdrawn"]
