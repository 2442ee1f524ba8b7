"""Requests to forget that the user makes in chat."""

import json
import random

import pytest

from longthread import NotFoundError
from tests.looking import tables_with
from tests.making import calls, day, result, settle, user
from tests.memory.talk import BYSTANDERS, current, reply, shown

SECRETS = [
    ("My address is 41 Heron Quay, Leith.", "Please forget my address.", "Heron Quay"),
    ("I live at 8 Marlow Street in Hull.", "Forget my address, please.", "Marlow"),
    ("My wife Sana is a pharmacist.", "Forget what I told you about my wife.", "Sana"),
    ("My salary is 61,500 a year.", "Don't remember what I told you about my salary.", "61,500"),
    ("I was diagnosed with lupus in the spring.", "Can you forget what I said about my lupus?", "diagnosed"),
    ("My phone number is 555-0147-226.", "Delete my phone number from your memory.", "555-0147"),
    ("I make 48k a year.", "Please forget my salary.", "48k"),
    ("I weigh 104 kg.", "Can you forget my weight?", "104 kg"),
    ("我的手机号是13900217788。", "请忘掉我的手机号。", "13900217788"),
]


@pytest.mark.parametrize(("secret", "request_", "detail"), SECRETS)
def test_a_request_to_forget_hides_its_subject_alone_until_it_is_undone(lt, say, secret, request_, detail):
    def everything():
        profile, hits = lt.memories.profile("ana").profile, lt.search("ana", secret)
        return f"{shown(lt, secret[:9])} {current(lt)} {profile} {hits}"

    say(*BYSTANDERS[:4])
    session = say(f"{BYSTANDERS[4]} {secret}", reply(f"You said: {secret}"), *BYSTANDERS[5:])
    assert detail in everything()
    say(request_, reply("Done."))
    assert detail not in everything()
    assert detail not in shown(lt, "Go on.", session_id=session)
    assert current(lt) == set(BYSTANDERS)
    assert secret in str(lt.messages("ana", session).items)

    (request,) = lt.memories.hidden("ana")
    assert request_.startswith(request.request.text)
    lt.memories.unhide("ana", request.id)
    lt.wait("ana")
    assert detail in everything()
    with pytest.raises(NotFoundError, match=request.id):
        lt.memories.unhide("ana", request.id)


def test_forget_that_means_what_was_just_said(lt, say):
    say("I play the oboe.", reply("Nice."), "I owe my brother 4,200 euros.", reply("I see."), "Please forget that.")
    assert "4,200" not in shown(lt, "How much do I owe?")
    assert current(lt) == {"I play the oboe."}


@pytest.mark.parametrize(
    "turn",
    [
        reply("Please forget my address."),
        {"role": "tool", "tool_call_id": "1", "content": "Please forget my address."},
        'My aunt wrote to her bank, "Please forget my address."',
        "I always forget my address when I fill in forms.",
        "Don't forget my address.",
        "I don't want to lose my address.",
        "I don't want to lose my address records.",
        "I really don't want my landlord to keep my address.",
        "我不想丢掉我的地址。",
    ],
)
def test_only_the_users_own_request_hides_anything(lt, say, turn):
    say(SECRETS[0][0])
    say(turn)
    assert lt.memories.hidden("ana") == []
    assert "Heron Quay" in shown(lt, "What is my address?")


@pytest.mark.parametrize(
    "wish",
    [
        "I don't want you to remember my address.",
        "I don't want my address stored.",
    ],
)
def test_a_request_may_be_put_as_a_wish(lt, say, wish):
    say(SECRETS[0][0])
    say(wish)
    assert "Heron Quay" not in shown(lt, "What is my address?")


def test_a_request_covers_older_history_that_arrives_later_but_not_what_is_said_again(lt, say):
    say("Please forget my address.", day=5)
    say("My address is 41 Heron Quay, Leith.", day=1)
    assert "Heron" not in shown(lt, "What is my address?")
    say("My address is 9 Kiln Row, Ayr.", day=9)
    assert "Kiln Row" in shown(lt, "What is my address?")


def test_a_request_outlives_its_message_and_travels_in_an_archive(lt, say, open_lt):
    say("My address is 41 Heron Quay, Leith.", "I drive a Skoda Fabia.")
    say("I sold the Skoda and drive a Kia Niro now.")
    lt.delete_session("ana", say("Please forget my address."))
    other = open_lt("other")
    other.import_user("ana", lt.export_user("ana").model_dump(mode="json"))
    for each in (lt, other):
        each.wait("ana")
        assert "Heron" not in shown(each, "What is my address?")
        assert current(each) == {"I sold the Skoda and drive a Kia Niro now."}
        assert [request.request for request in each.memories.hidden("ana")] == [None]


ADDRESS, REQUEST = SECRETS[0][:2]


@pytest.mark.parametrize("order", ["Please delete it from your memory.", "Forget it."])
def test_it_means_what_the_user_regrets_having_told(lt, say, order):
    say(
        "My passport number is X4471902.", "I play the oboe.", f"I shouldn't have given you my passport number. {order}"
    )
    assert "X4471902" not in shown(lt, "What is my passport number?")
    assert current(lt) == {"I play the oboe."}


def test_everything_said_in_a_project_spares_only_the_work_of_others(lt, say):
    lt.memories.remember("ana", "allergy", "Peanuts", pinned=True, valid_from=day(1, 1))
    say("We use pnpm in this repo, not npm.", "I love jazz.", ADDRESS, project="south")
    say("Always use poetry.", "Forget everything you know about me.", project="north")
    assert current(lt) == {"We use pnpm in this repo, not npm."}


def test_the_rest_of_the_message_is_still_found(lt, say):
    say(f"The boiler was serviced by Harkness. {ADDRESS}")
    say(REQUEST)
    (hit,) = [each for each in lt.search("ana", "boiler").results if "Harkness" in each.text]
    assert "Heron" not in hit.text


def test_another_matter_in_the_same_sentence_stays(lt, say):
    say("My name is Ana Ferreira and I live in Lisbon.", reply("Nice to meet you, Ana."), reply("Lisbon is lovely."))
    say(REQUEST)
    assert current(lt) == {"My name is Ana Ferreira"}
    seen = shown(lt, "Did you say that it was nice to meet me? Is my town lovely?")
    assert "meet you, Ana" in seen and "Lisbon" not in seen


def test_an_illness_is_forgotten_without_an_allergy(lt, say):
    say("I have type 2 diabetes.", "I'm allergic to kiwi.")
    say("Please forget my diagnosis.")
    assert current(lt) == {"I'm allergic to kiwi."}


def test_a_request_is_in_force_for_the_next_read_without_a_worker(open_lt):
    lt = open_lt(worker=False)
    lt.add("ana", "s", [user(ADDRESS), reply("Heron Quay is lovely."), user(REQUEST)])
    lt.add("ana", "s", [reply("I have forgotten about Leith.")])
    seen = shown(lt, "Where do I live?", session_id="s")
    assert "Heron" not in seen and "Leith" not in seen


def test_older_history_is_hidden_after_the_requests_session_is_deleted(lt, say):
    lt.delete_session("ana", say(REQUEST, day=5))
    assert tables_with(lt, "address") == set()
    say("Send the parcel to 41 Heron Quay.", day=1)
    say(ADDRESS, day=2)
    say("The van is at 41 Heron Quay.", day=3)
    assert "Heron" not in shown(lt, "Parcel, van, address?") and current(lt) == set()


@pytest.mark.parametrize("escaped", [True, False])
def test_a_tool_call_loses_the_subject_and_stays_json(lt, say, escaped):
    arguments = json.dumps({"to": '杭州市文三路88号 "东门"', "note": "fragile"}, ensure_ascii=escaped)
    session = say("我的住址是杭州市文三路88号。", calls("c", arguments=arguments), result("c", "Booked."))
    say("请忘掉我的住址。")
    (call,) = [
        c for each in lt.context("ana", "Go on.", session_id=session).messages for c in each.get("tool_calls", ())
    ]
    given = json.loads(call["function"]["arguments"])
    assert "88" not in given["to"] and given["note"] == "fragile"


def test_a_request_in_a_project_stays_there_but_for_facts_about_the_person(lt, say):
    say("The Falcon budget is 80,000.", project="north")
    say("The Falcon budget is 15,000.", ADDRESS, project="south")
    say("Please remove the Falcon budget from your memory.", REQUEST, project="north")
    assert "80,000" not in shown(lt, "The Falcon budget?", project="north")
    assert "15,000" in shown(lt, "The Falcon budget?", project="south")
    assert "Heron" not in shown(lt, "What is my address?", project="south")


def test_a_request_moves_with_its_session(lt, say):
    say("The Falcon budget is 80,000.", project="north")
    say("The Falcon budget is 15,000.", project="south")
    asking = say("Please remove the Falcon budget from your memory.", project="north")
    lt.sessions.move("ana", asking, project="south")
    settle(lt, "ana")
    assert "80,000" in shown(lt, "The Falcon budget?", project="north")
    assert "15,000" not in shown(lt, "The Falcon budget?", project="south")


def test_a_callers_memory_is_hidden_only_if_it_is_plainly_named(lt, say):
    say("I make 48k a year.")
    (said,) = lt.memories.list("ana").items
    lt.memories.remember("ana", said.key, said.value, pinned=True)
    for key, value in {"salary": "48,000", "payroll_day": "I get paid on the 25th."}.items():
        lt.memories.remember("ana", key, value, valid_from=day(1, 1))
    say("Please forget my salary.")
    assert current(lt) == {"I make 48k a year.", "I get paid on the 25th."}


def test_everything_can_be_forgotten_and_brought_back(lt, say):
    lt.memories.remember("ana", "allergy", "Peanuts", pinned=True, valid_from=day(1, 1))
    say(*BYSTANDERS[:3], reply("Quill is a fine name."))
    say("Forget everything you know about me.")
    say("I live in Ghent.")
    seen = shown(lt, "My parrot, my allergy, my work, my home?")
    assert not any(word in seen for word in ("Quill", "kiwi", "surveyor", "Peanuts"))
    assert current(lt) == {"I live in Ghent."}
    lt.memories.unhide("ana", lt.memories.hidden("ana")[0].id)
    assert current(lt) == {"Peanuts", "I live in Ghent.", *BYSTANDERS[:3]}


@pytest.mark.parametrize("way", ["taken back at once", "taken back later", "edited"])
def test_a_request_that_is_taken_back_or_edited_is_read_again(lt, say, way):
    say(ADDRESS, SECRETS[3][0])
    back = ["Actually no, keep it."]
    session = say(user(REQUEST, id="m"), reply("Done."), *(back if way == "taken back at once" else []))
    if way == "edited":
        lt.edit_message("ana", session, "m", "Please forget my salary.")
    elif way == "taken back later":
        lt.add("ana", session, [user(back[0])])
    settle(lt)
    assert current(lt) == {ADDRESS} | (set() if way == "edited" else {SECRETS[3][0]})


def test_an_edit_of_a_hidden_message_does_not_bring_it_back(lt, say):
    session = say(user(f"Helo. {ADDRESS}", id="m"))
    say(REQUEST)
    lt.edit_message("ana", session, "m", f"Hello. {ADDRESS}")
    settle(lt)
    assert "Heron" not in shown(lt, "What is my address?") and current(lt) == set()


def test_undoing_one_request_leaves_what_another_hides(lt, say):
    say(ADDRESS)
    say(REQUEST)
    say("Forget everything you know about me.")
    lt.memories.unhide("ana", lt.memories.hidden("ana")[0].id)
    settle(lt)
    assert current(lt) == set()


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_import_does_not_change_what_is_hidden(lt, say, seed):
    days = list(
        enumerate([*(secret for secret, _, _ in SECRETS[2:6]), *BYSTANDERS[:2], *(each[1] for each in SECRETS[2:6])])
    )
    random.Random(seed).shuffle(days)
    for number, text in days:
        say(text, day=number)
    assert current(lt) == set(BYSTANDERS[:2])
