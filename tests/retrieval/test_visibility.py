"""What a context and a search may show: without secrets, hidden spans, or words from outside the scope."""

import json
import random
import string

import pytest

from longthread.retrieval.builder import FORGOTTEN
from tests.making import assistant, calls, chatter, day, framed, result, settle, text_in, user

TOKEN = "ghp_x7Kq9mZt2LpV4nRw8YbC3dFh6JsA1eGu5TiO"
PASSWORD = "Vq7mZt2xLp9w"


def stored(context):
    """The entries, less the note of today's date."""
    return [each for each in context.entries if each.kind != "note"]


def everything(lt, question, **options):
    context = lt.context("ana", question, effort="thorough", trace=True, **options)
    return context.model_dump_json() + lt.search("ana", question).model_dump_json()


def test_a_secret_is_masked_outside_its_conversation_and_kept_inside(lt):
    said = [calls("c", arguments=json.dumps({"command": f"mysql -u root -p{PASSWORD} shop"}))]
    said += [
        result("c", f"The shop database says DB_PASSWORD={PASSWORD}"),
        assistant(f"The shop password is {PASSWORD}."),
    ]
    lt.add("ana", "ops", [user(f"Deploy the shop with {TOKEN} please."), *said], title=f"Shop {TOKEN}")
    settle(lt)
    shown = everything(lt, "What does the shop database say?")
    assert "DB_PASSWORD=[secret]" in shown and PASSWORD not in shown and TOKEN not in shown
    live = json.dumps(lt.context("ana", "And then?", session_id="ops").messages)
    assert PASSWORD in live and TOKEN in live
    shown = everything(lt, "And then?", session_id="ops", masked=True)
    assert PASSWORD not in shown and TOKEN not in shown


def test_a_password_told_in_plain_words_comes_back(lt):
    lt.add("ana", "home", [user(f"The wifi password is {PASSWORD}.")])
    assert PASSWORD in text_in(lt.context("ana", "What is the wifi password?"))


def test_masking_can_be_turned_off(open_lt):
    lt = open_lt(mask_secrets=False)
    lt.add("ana", "ops", [user(f"Deploy the shop with {TOKEN} please.")])
    assert TOKEN in text_in(lt.context("ana", "How is the shop deployed?"))


def test_no_edge_of_a_chunk_lets_part_of_a_secret_through(lt):
    chance = random.Random(0)
    lines = ["".join(chance.choices(string.ascii_letters + string.digits, k=64)) for _ in range(50)]
    key = "\n".join(["-----BEGIN RSA PRIVATE KEY-----", *lines, "-----END RSA PRIVATE KEY-----"])
    texts = [f"shop {'x' * before}.password: {PASSWORD} {'y' * 30}.{TOKEN}" for before in range(915, 1000, 6)]
    lt.add(
        "ana",
        "ops",
        [each for at, text in enumerate([*texts, f"shop {key}"]) for each in (calls(f"c{at}"), result(f"c{at}", text))],
    )
    settle(lt)
    shown = everything(lt, "shop password private key")
    assert "[secret]" in shown
    assert not [part for part in (PASSWORD[:6], PASSWORD[6:], TOKEN[4:12], TOKEN[-8:], *lines) if part in shown]


def test_a_masked_passage_keeps_its_place_in_the_message(lt):
    lt.add("ana", "ops", [user(text := f"  Deploy the shop with {TOKEN} please.\n")])
    (passage,) = lt.search("ana", "deploy the shop").results
    assert (passage.text, text[passage.start : passage.end]) == ("Deploy the shop with [secret] please.", text.strip())


def test_a_filter_on_messages_keeps_the_last_sessions_summary_and_state_out(lt):
    theirs, ours = {"customer": "acme"}, {"customer": "globex"}
    lt.add("ana", "mixed", [user("Our contract with Quokkaford runs out in May.")], metadata=theirs)
    lt.add("ana", "mixed", chatter(20), metadata=ours)
    lt.state.update("ana", "mixed", goal="Renew Quokkaford")
    lt.sessions.close("ana", "mixed")
    settle(lt)
    assert "Quokkaford" in text_in(lt.context("ana", "continue"))
    shown = text_in(lt.context("ana", "continue", filters={"metadata": ours}))
    assert "Crate n19" in shown and "Quokkaford" not in shown


def test_other_projects_memories_do_not_crowd_out_this_ones(lt):
    for at in range(60):
        lt.memories.remember("ana", f"port-{at}", "The staging port is closed.", project="other")
    lt.memories.remember("ana", "server", "On the old box, staging listens at port 8443 behind nginx.", project="ours")
    settle(lt)
    assert [each.key for each in stored(lt.context("ana", "Is the staging port closed?", project="ours"))] == ["server"]


def test_instructions_all_come_or_are_reported(lt):
    for at in range(230):
        lt.memories.remember("ana", f"rule-{at}", f"Always obey rule number {at}.", kind="instruction")
    settle(lt)
    roomy, tight = (lt.context("ana", "Hello", budget=budget) for budget in (100_000, 4000))
    assert (len(stored(roomy)), roomy.notices) == (230, [])
    assert f"{230 - len(stored(tight))} standing instructions did not fit in the budget." in tight.notices


def test_entries_name_their_kind_and_source(lt):
    lt.add("ana", "march", [user("The spare key is under the blue pot.", id="key")], project="home")
    lt.add("ana", "today", [user("I am at the door.", id="door")])
    lt.memories.remember("ana", "floor", "Third", pinned=True)
    lt.state.update("ana", "today", goal="Get in")
    context = lt.context("ana", "Where is the spare key?", session_id="today")
    assert [(e.section, e.kind, e.session_id, e.message_id, e.key, e.project) for e in stored(context)] == [
        ("pinned", "memory", None, None, "floor", None),
        ("window", "message", "today", "door", None, None),
        ("state", "state", "today", None, None, None),
        ("recall", "passage", "march", "key", None, "home"),
    ]
    assert all(each.text in text_in(context) for each in context.entries)


def test_what_the_caller_holds_is_not_given_again(lt):
    lt.add("ana", "s", [user("The spare key is under the blue pot.", created_at=day(3, 1), id="old")])
    lt.add("ana", "s", [user("The spare key is bent.", created_at=day(3, 3))])
    lt.memories.remember("ana", "floor", "Third", pinned=True)

    def entries(**held):
        return stored(lt.context("ana", "Where is the spare key?", session_id="s", held=held, without=["summaries"]))

    assert [each.key for each in entries()] == ["floor"]
    first = entries(since=day(3, 2))
    assert [each.key or each.message_id for each in first] == ["floor", "old"]
    assert entries(since=day(3, 2), entries=[each.id for each in first]) == []
    assert entries(since=day(3, 2), entries=["", "memory:x+²", f"memory:{'9' * 40}", "passage"]) == first


@pytest.mark.parametrize("stored_first", [False, True])
def test_the_session_is_told_that_a_request_to_forget_was_carried_out(open_lt, real_embedder, stored_first):
    lt, request = open_lt(embedder=real_embedder), "Please forget my address."
    lt.add("ana", "old", [user("My address is 12 Quokkaford Lane.", created_at=day(3, 1))], title="Quokkaford flat")
    lt.add("ana", "now", [user(request, created_at=day(3, 2))])
    settle(lt)
    context = lt.context("ana", request if stored_first else "Is it done?", session_id="now")
    assert FORGOTTEN in context.notices and FORGOTTEN in framed(context, "memories")
    assert "Quokkaford" not in context.model_dump_json()
    assert [each["content"] for each in context.messages].count(request) == stored_first
    assert FORGOTTEN not in lt.context("ana", "Is it done?", session_id="old").notices


def test_a_shared_users_change_is_not_put_down_to_the_user(lt):
    lt.add("team", "s", [user("I live in Porto.", created_at=day(3, 1))])
    lt.add("team", "t", [user("I moved to Lisbon.", created_at=day(3, 9))])
    settle(lt, "team")
    shown = text_in(lt.context("ana", "Who lives in Porto?", also_from=["team"], filters={"until": day(3, 2)}))
    assert '"team" said: "I moved to Lisbon."' in shown and "the user said" not in shown
