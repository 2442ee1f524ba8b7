"""Whatever a client resends, each message is stored once, and the prompt shows the client's own branch."""

import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from longthread.chat.chat import Chat
from longthread.language.frames import without_frames
from longthread.language.tokens import token_counter
from tests.proxy.upstream import calls, is_valid

named_or_not = pytest.mark.parametrize("session", ["s", None])


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def result(call_id, text):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


class App:
    """A chat app that keeps its own history, and sends the last `tail` messages of it."""

    def __init__(self, lt, session=None, tail=1000, user_id="ana", opening=()):
        self.lt, self.session, self.tail, self.user_id, self.history = lt, session, tail, user_id, list(opening)

    def send(self, *new, reply, budget=8000):
        self.history += [user(each) if isinstance(each, str) else each for each in new]
        chat = Chat(self.lt._core, self.user_id)
        self.prompt = chat.prompt(self.history[-self.tail :], self.session, budget)
        if reply is not None:
            self.history.append(assistant(reply) if isinstance(reply, str) else {"role": "assistant", **reply})
            chat.store_reply(self.prompt, self.history[-1])

    def stored(self, suffix=""):
        session = self.prompt.position.session_id + suffix
        return [message.body() for message in self.lt.messages(self.user_id, session, limit=1000).items]

    def shown(self):
        spoken = (
            {**each, "content": each["content"] and without_frames(each["content"])} for each in self.prompt.messages
        )
        return [each for each in spoken if each["content"] or each.get("tool_calls")]


@pytest.mark.parametrize(("session", "tail"), [("s", 1000), (None, 1000), ("s", 3), (None, 3), (None, 4), ("s", 1)])
def test_history_is_stored_once_even_when_turns_repeat(lt, session, tail):
    app = App(lt, session, tail)
    for text in ["Tell me a story.", "go on", "go on", "go on", "Now a poem.", "go on"]:
        app.send(text, reply="OK.")
    assert app.stored() == app.history
    assert lt.status("ana").messages == 12
    assert app.shown() == app.history[:-1]


@named_or_not
def test_an_edited_turn_leaves_the_window_recall_and_the_memories(lt, session):
    app = App(lt, session)
    app.send("Help me with a form.", reply="Gladly.")
    app.send("I live in Paris.", reply="Paris it is.")
    lt.wait("ana")
    assert "Paris" in str(lt.memories.list("ana"))
    del app.history[2:]
    app.send("I work in Lyon.", reply="Noted.")
    lt.wait("ana")
    app.send("Do I live in a city?", reply="Perhaps.")

    assert "Paris" not in str([app.prompt.messages, lt.memories.list("ana"), lt.search("ana", "Paris")])
    assert app.stored() == app.history
    assert app.stored("~abandoned") == [user("I live in Paris."), assistant("Paris it is.")]


@named_or_not
def test_regenerating_and_going_back_to_the_first_answer(lt, session):
    app = App(lt, session)
    app.send("Name a colour.", reply="Teal.")
    app.history.pop()
    app.send(reply="Ochre.")
    assert app.prompt.messages == [user("Name a colour.")]
    app.history[-1] = assistant("Teal.")
    app.send("Why?", reply="The sea.")
    assert app.stored() == app.history
    assert app.stored("~abandoned") == [assistant("Ochre.")]


@named_or_not
def test_a_message_edited_in_place_keeps_what_follows_it(lt, session):
    app = App(lt, session)
    for number in range(3):
        app.send(f"Question {number}", reply=f"Answer {number}")
    app.history[2] = user("Another question")
    app.send("Last", reply="Done")
    assert app.stored() == app.history
    assert app.stored("~abandoned") == [user("Question 1")]


@named_or_not
def test_what_frameworks_do_to_old_messages_is_no_edit(lt, session):
    app = App(lt, session)
    app.send("Read it.", reply=calls(("c1", "read", {"path": "é", "n": 1})))
    app.send(result("c1", "The whole file."), reply="It is short.\n")
    before = app.stored()
    app.history[0] = user([{"type": "text", "text": "Read it."}])
    app.history[1] = {**calls(("c1", "read", {"n": 1, "path": "é"})), "role": "assistant", "content": "", "name": "a"}
    app.history[2:] = [result("c1", "[cleared]"), assistant("It is short.") | {"refusal": None}]
    app.send("Thanks for that.", reply=None)
    assert app.stored() == [*before, user("Thanks for that.")]
    assert lt.status("ana").messages == 5


def test_unnamed_conversations_with_one_greeting_stay_apart(lt):
    first, second = (
        App(lt, opening=[assistant("Welcome! Ask me anything about your order, day or night.")]) for _ in "12"
    )
    for number in range(3):
        first.send(f"First {number}", reply=f"One {number}")
    for number in range(3):
        second.send(f"Second {number}", reply=f"Two {number}")
        first.send(f"More {number}", reply=f"Three {number}")
    assert (first.stored(), second.stored()) == (first.history, second.history)


def test_questions_after_the_same_examples_all_stay_searchable(lt):
    examples = [user("2 + 2?"), assistant("4")]
    apps = [App(lt, opening=examples) for _ in range(3)]
    for app, animal in zip(apps, ["otters", "herons", "newts"], strict=True):
        app.send(f"Count the {animal}.", reply="Seven.")
        assert app.shown() == app.history[:-1]
    assert lt.search("ana", "otters").results[0].text == "Count the otters."
    apps[0].send("And now?", reply="Eight.")
    assert apps[0].shown() == apps[0].history[:-1]
    assert lt.status("ana").messages == 10


def test_what_others_wrote_to_the_session_stays_and_is_recognised(lt):
    app = App(lt, "s", opening=[user("Imported question"), assistant("Imported answer")])
    lt.add("ana", "s", app.history)
    app.send("One", reply="1")
    lt.add("ana", "s", [assistant("A note from another agent")])
    app.send("Two", reply="2")
    app.send("Three", reply="3")
    assert app.stored() == [*app.history[:4], assistant("A note from another agent"), *app.history[4:]]


def test_a_deleted_message_is_not_stored_again(lt):
    app = App(lt, "s")
    for number in range(3):
        app.send(f"Secret {number}", reply=f"Answer {number}")
    lt.delete_message("ana", "s", lt.messages("ana", "s").items[0].id)
    app.send("More", reply="Yes")
    assert app.stored() == app.history[1:]


def test_a_client_may_send_only_its_tool_results(lt):
    app = App(lt, "s", tail=1)
    app.send("Read both.", reply=calls(("c1", "read", {})))
    app.send(result("c1", "first"), reply=calls(("c2", "read", {})))
    app.send(result("c2", "second"), reply="Done.")
    assert app.prompt.messages == app.history[:-1]
    assert app.stored() == app.history


def test_system_messages_are_passed_on_and_never_stored(lt):
    first, later = {"role": "developer", "content": "Be brief."}, {"role": "system", "content": "Use French."}
    app = App(lt, "s", opening=[first])
    app.send("One", later, reply="Un")
    assert app.prompt.messages == app.history[:-1]
    app.send("Two", reply="Deux")
    assert app.shown() == [first, user("One"), later, assistant("Un"), user("Two")]
    assert lt.status("ana").messages == 4


def test_any_run_of_edits_retries_and_tool_calls_keeps_the_promises(lt):
    numbers = itertools.count()
    moves = st.lists(
        st.tuples(st.sampled_from(["say", "tool", "again", "edit", "fail"]), st.integers(0, 9)), max_size=8
    )

    @settings(max_examples=12)
    @given(st.sampled_from(["s", None]), st.integers(300, 2000), moves)
    def check(session, budget, moves):
        app = App(lt, session, user_id=f"u{next(numbers)}")
        said = set()

        def send(*new, reply):
            app.send(*new, reply=reply, budget=budget)
            sent = app.history if reply is None else app.history[:-1]
            said.update(json.dumps(each, sort_keys=True) for each in app.history)
            assert is_valid(app.prompt.messages)
            assert token_counter().messages(app.prompt.messages) <= budget
            assert app.prompt.messages[-1]["role"] == sent[-1]["role"]
            assert app.prompt.messages[-1]["content"].endswith(sent[-1]["content"])
            assert app.stored() == app.history

        def text(size=1):
            return f"Note {next(numbers)} " + "and so on " * 4 * size

        send(text(), reply=text())
        for move, size in moves:
            asked = [at for at, each in enumerate(app.history) if each["role"] == "user"]
            if move == "again":
                later = asked[1:] or asked  # a first message sent alone, long after, reads as a new turn
                del app.history[later[size % len(later)] + 1 :]
                send(reply=text(size))
            elif move == "tool":
                send(text(), reply=calls((call_id := f"c{next(numbers)}", "read", {})))
                send(result(call_id, text(size)), reply=text())
            else:
                if move == "edit" and asked[1:]:
                    del app.history[asked[1 + size % len(asked[1:])] :]
                send(text(size), reply=None if move == "fail" else text(size))
        if session:
            assert lt.status(app.user_id).messages == len(said)

    check()
