"""A client's chat stays open after an erasure. Resent history never brings the text back, and saying it afresh does."""

import random
from concurrent.futures import ThreadPoolExecutor
from copy import copy

import pytest

from longthread.chat.chat import Chat
from longthread.records.messages import text_of
from tests.looking import tables_with
from tests.proxy.said import assistant, sessions_of, user
from tests.proxy.test_resent_history import App, named_or_not, result
from tests.proxy.upstream import calls, is_valid

SECRET = "My address is 41 Heron Quay."


@pytest.fixture
def lt(open_lt):
    return open_lt(worker=False)


def erase_message(lt, words, user_id="ana"):
    for session in lt.sessions.list(user_id).items:
        for each in lt.messages(user_id, session.id, limit=1000).items:
            if words in text_of(each.body()):
                lt.delete_message(user_id, session.id, each.id)


ERASURES = {
    "message": lambda app: erase_message(app.lt, "Heron"),
    "forget": lambda app: app.lt.forget("ana", "my address"),
    "session": lambda app: app.lt.delete_session("ana", app.prompt.position.session_id),
    "user": lambda app: app.lt.delete_user("ana"),
}


@named_or_not
@pytest.mark.parametrize("how", ERASURES)
@pytest.mark.parametrize("is_first", [True, False])
def test_only_saying_it_afresh_brings_erased_text_back(lt, session, how, is_first):
    app = App(lt, session)
    if not is_first:
        app.send("Hello there.", reply="Hello.")
    app.send(SECRET, reply="So your address is 41 Heron Quay.")
    ERASURES[how](app)
    if not is_first or (session and how in ("message", "forget")):  # Otherwise it reads as a new chat.
        app.history.pop()
        app.send(reply="Heron Quay, I see.")
        assert app.prompt.messages[-1]["content"].endswith(SECRET)
    for said in ("Name a colour.", "Another one."):
        app.send(said, reply=f"Teal, for: {said}")
        assert "Heron" not in str(app.prompt.messages)
        assert "passed over" in str(app.prompt.notices)
    assert tables_with(lt, "Heron") == set()
    app.send(SECRET, reply="Noted.")
    app.send("Thanks.", reply="Welcome.")
    assert app.stored()[-8:] == app.history[-8:]
    assert str(sessions_of(lt)).count("Heron") == 1


@named_or_not
def test_a_conversation_can_be_had_again_after_its_user_was_deleted(lt, session):
    for _ in range(2):
        lt.delete_user("ana")
        app = App(lt, session)
        for said in ("One", "Two", "Two", "Three"):
            app.send(said, reply="OK.")
        assert app.stored() == app.history


def test_erased_words_stay_in_other_chats_and_with_other_users(lt):
    apps = [App(lt, "gone"), App(lt, "kept"), App(lt, "gone", user_id="bo")]
    for app in apps:
        app.send(f"Hello from {app.session}.", reply="OK.")
        app.send("yes", reply="OK.")
    lt.delete_session("ana", "gone")
    for app in apps[1:]:
        app.send("yes", reply="OK.")
        app.send("Thanks.", reply="OK.")
        assert app.stored() == app.history


@named_or_not
def test_an_apps_examples_open_its_next_chat_but_are_not_stored_again(lt, session):
    examples = [user("2 + 2?"), assistant("4")]
    (first := App(lt, session, opening=examples)).send("Count the otters.", reply="Seven.")
    lt.delete_user("ana")
    second = App(lt, session and "next", opening=examples)
    for said in ("Count the newts.", "Again."):
        second.send(said, reply="Three.")
        assert (second.shown(), second.stored()) == (second.history[:-1], second.history[2:])
    first.send("Go on.", reply="Yes.")
    assert first.shown() == [user("Go on.")]


def test_an_answer_follows_its_question_when_that_became_a_chat_of_its_own(lt):
    first, second = (App(lt, opening=[user("2 + 2?"), assistant("4")]) for _ in "12")
    first.send("Count the otters.", reply=None)
    second.send("Count the newts.", reply="Three.")
    Chat(lt._core, "ana").store_reply(first.prompt, assistant("Seven."))
    assert ["Count the otters.", "Seven."] in sessions_of(lt).values()


def test_a_turn_that_was_erased_with_its_decoration_does_not_return_without(lt):
    app = App(lt, "s")
    app.send(f"[09:01] {SECRET}", reply="Noted.")
    erase_message(lt, "Heron")
    app.history[0] = user(SECRET)
    app.send("Go on.", reply="Yes.")
    assert app.stored() == app.history[1:]


def test_a_retry_of_an_erased_result_is_still_a_valid_prompt(lt):
    app = App(lt, "s")
    app.send("Look it up.", reply=calls(("c1", "read", {})))
    app.send(result("c1", SECRET), reply=None)
    erase_message(lt, "Heron")
    app.send(reply="I see nothing.")
    assert is_valid(app.prompt.messages)
    assert ("Heron" in str(app.prompt.messages), tables_with(lt, "Heron")) == (False, set())


@named_or_not
@pytest.mark.parametrize("keeps_the_rest", [True, False])
def test_an_edit_through_the_api_outlasts_the_clients_edit_of_an_earlier_turn(lt, session, keeps_the_rest):
    app = App(lt, session)
    for number, said in enumerate(["Hello there.", "Waht now?", SECRET]):
        app.send(said, reply=f"Answer {number}.")
    name, first = app.prompt.position.session_id, list(app.history)
    lt.edit_message("ana", name, lt.messages("ana", name).items[4].id, "My address is private.")
    app.history[2:] = [user("What now?"), *(first[3:] if keeps_the_rest else [assistant("This.")])]
    app.send("Go on.", reply="Yes.")
    assert ("is private" in str(app.prompt.messages)) == keeps_the_rest
    app.history = first
    app.send("Back again.", reply="Welcome.")
    assert "Heron" not in str(app.prompt.messages)
    assert tables_with(lt, "Heron") == set()


@named_or_not
@pytest.mark.parametrize("seed", range(3))
def test_any_run_of_concurrent_edited_regenerated_and_erased_turns_keeps_the_promises(open_lt, lt, session, seed):
    chance, app, erased = random.Random(seed), App(lt, session), []
    replicas = [lt, open_lt(worker=False)]

    def send(app, said, name):
        app.send(*said, reply=f"Answer <{name}>.")
        last = app.history[-2]["content"]
        assert app.prompt.messages[-1]["content"].endswith(last)
        assert not [words for words in erased if words in str(app.prompt.messages) and words not in last]
        return app

    send(app, ["Opening <0>."], "r0")
    send(app, ["Second <00>."], "r00")
    for step in range(1, 13):
        move = chance.choice(["say", "race", "edit", "regenerate", "erase", "erase the session"])
        asked = [at for at, each in enumerate(app.history) if each["role"] == "user"][1:]
        if move == "race":
            rivals = [copy(app) for _ in range(3)]
            for at, rival in enumerate(rivals):
                rival.lt, rival.history = replicas[at % 2], list(app.history)
            with ThreadPoolExecutor(3) as pool:
                said = [[f"Question <{step}{letter}>."] for letter in "abc"]
                app = chance.choice(list(pool.map(send, rivals, said, [f"r{step}{letter}" for letter in "abc"])))
            assert all(str(sessions_of(lt)).count(f"<r{step}{letter}>") == 1 for letter in "abc") or not session
        elif move == "erase":
            erase_message(lt, words := chance.choice(app.history)["content"].split()[-1])
            erased.append(words)
        elif move == "erase the session":
            before = str(sessions_of(lt))
            lt.delete_session("ana", app.prompt.position.session_id)
            gone = [each["content"].split()[-1] for each in app.history]
            erased += [words for words in gone if words in before and words not in str(sessions_of(lt))]
        elif move == "regenerate":
            del app.history[chance.choice(asked) + 1 :]
            send(app, [], f"r{step}")
        else:
            del app.history[chance.choice(asked) if move == "edit" else len(app.history) :]
            send(app, [f"Question <{step}>."], f"r{step}")
        stored = [each for texts in sessions_of(lt).values() for each in texts]
        assert len(stored) == len(set(stored))
        assert not [words for words in erased if words in str(stored)]
