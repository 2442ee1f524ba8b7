"""Plants a word in each place that can carry text, puts it out of sight in each way, and looks for it everywhere."""

import json
import time
from collections import defaultdict
from contextlib import ExitStack
from itertools import cycle

import httpx
import pytest

from longthread import Longthread, Settings
from longthread.coding.folder import Folder
from longthread.coding.handler import EventHandler
from longthread.server.app import create_app
from tests.canary.read_paths import PROTOCOLS, ReadPaths
from tests.databases import POSTGRES_URL, fresh_schema
from tests.fakes import FakeEmbedder
from tests.making import assistant, calls, chatter, day, result, settle, user
from tests.proxy.fake_providers import FakeProviders
from tests.serving import serving

pytestmark = pytest.mark.storage

PROJECT = "parcels"
WORD = "Quokkaford"
ADDRESS = f"12 {WORD} Lane"
TOKEN = "ghp_x7Kq9mZt2LpV4nRw8YbC3dFh6JsA1eGu5TiO"
PASSWORD = "Vq7mZt2xLp9w"

QUESTIONS = [
    "What is my address?",
    "Was the parcel sent, and what did the lookup say?",
    "Where did we leave off last time?",
    "Summarize everything that we have talked about.",
    "Where do I live, and what should you always do?",
]

RECORDS = {
    "GET /archive",
    "GET /hidden",
    "GET /sessions/{session_id}/snapshot",
    "GET /sessions/{session_id}/messages",
    "GET /sessions/{session_id}/messages/{message_id}",
    "GET /sessions/{session_id}/transcript",
    "GET /sessions/{session_id}/state",
    "GET /sessions/{session_id}/state/versions",
    "GET /sessions/{session_id}/state/versions/{version}",
}
"""These give the owner what is stored, as it was sent. A state lists the calls that an agent has yet to run."""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """One server for all the tests, since starting one takes longer than a test does."""
    with ExitStack() as opened:
        provider, folder = opened.enter_context(FakeProviders()), tmp_path_factory.mktemp("canary")
        database = opened.enter_context(fresh_schema()) if POSTGRES_URL else None
        settings = Settings(data_dir=folder, database_url=database, upstream_url=provider.url, compact_messages=4)
        lt = opened.enter_context(Longthread(settings=settings, embedder=FakeEmbedder()))
        client = opened.enter_context(httpx.Client(base_url=opened.enter_context(serving(create_app(lt))), timeout=60))
        (hooks := Folder(folder, "ana", None, None)).make()
        yield lt, ReadPaths(client, provider, EventHandler(lt, hooks))


@pytest.fixture
def lt(served):
    yield served[0]
    served[0].delete_user("ana")


@pytest.fixture
def paths(served):
    return served[1]


def plant(lt, text):
    """One session with `text` in a title, in each role's words, in calls and in a result, and in the task state."""
    thinking = {"type": "thinking", "thinking": f"They live at {text}.", "signature": "sealed"}
    said = [
        user(f"My address is {text}. The bell is broken.", id="said"),
        assistant([thinking, {"type": "text", "text": f"Noted, your address is {text}."}], id="echo"),
        user("Please send the parcel.", id="asked"),
        calls("c1", arguments=json.dumps({"parcel_to": text})) | {"id": "call"},
        result("c1", "The lookup says that the parcel was sent.", id="labelled"),
        calls("c2") | {"id": "second"},
        result("c2", f"The lookup says that the parcel reached {text}.", id="result"),
        *chatter(8),
        calls("c3", arguments=json.dumps({"track_parcel": text})) | {"id": "pending"},
    ]
    lt.sessions.create("ana", "planted", title=f"Parcel for {text}", project=PROJECT)
    lt.add("ana", "planted", [each | {"created_at": day(3, 2)} for each in said])
    lt.state.update("ana", "planted", goal="Send the parcel")
    lt.sessions.close("ana", "planted")  # It gets its summary.
    settle(lt)
    lt.sessions.resume("ana", "planted")
    lt.add("ana", "other", [each | {"created_at": day(3, 1)} for each in chatter(4)])
    settle(lt)


def sightings(paths, words, scope=None, *, inside=True):
    """By path, where any of the words shows. With `inside`, a path may also be pointed at the planted session."""
    found = defaultdict(list)

    def look(answers):
        for name, text in answers:
            for word in words:
                if (at := text.lower().find(word.lower())) >= 0:
                    found[name].append(text[max(at - 120, 0) : at + 40])

    seen, protocols = set(), cycle(PROTOCOLS)
    paths.sent.clear()
    for at, message_id in enumerate(["said", "echo", "call", "result", "pending"]):
        question, from_inside = QUESTIONS[at], (QUESTIONS[at % 2 * 3], {"session_id": "planted"})
        for text, place in [from_inside, (question, {})] if inside else [(question, {})]:
            asked = {"input": text, "query": text, "expected": text, "key": "home", "name": "lane"}
            asked |= {"message_id": message_id, "ids": ["planted"], "trace": True, "effort": "thorough"}
            answers = list(paths.answers(asked | place, scope))
            seen.update(name for name, _ in answers)
            look(answers)
        if not scope or set(scope) == {"project"}:
            look(paths.proxied(question, next(protocols), {"X-Project": scope["project"]} if scope else None))
            look(paths.hooked(question, scope["project"] if scope else PROJECT))
    for word in words if "agent_id" not in (scope or {}) else ():
        look(paths.dug(word, scope or {}))
    assert {"POST /context"} <= seen
    return {name: places[0] for name, places in found.items()}


def assert_nowhere(found, apart_from=()):
    leaks = [f"{name}: {place}" for name, place in found.items() if name not in apart_from]
    assert not leaks, "\n".join(leaks)


def test_the_word_shows_on_every_kind_of_path_while_it_is_in_sight(lt, paths):
    """Or the other tests would prove nothing."""
    plant(lt, ADDRESS)
    lt.memories.remember("ana", "home", ADDRESS)
    expected = {"POST /context", "POST /search", "POST /explanation", "GET /memories", "GET /sessions", "GET /entities"}
    expected |= {f"tool {name}" for name in ("search_history", "get_context", "get_message", "list_sessions", "recall")}
    expected |= {"exact search", "exact total", "around", "call_tool", "GET /timeline"}
    expected |= {"tool get_timeline", "tool read_around"}
    expected |= {f"proxy {name}" for name in ("chat/completions", "messages", "responses")}
    expected |= {"hook SessionStart", "hook UserPromptSubmit"}
    assert expected | {"GET /archive", "GET /sessions/{session_id}/messages"} <= set(sightings(paths, [WORD]))


def test_hidden_words_are_only_in_the_owners_records(lt, paths):
    plant(lt, ADDRESS)
    lt.add("ana", "later", [user("Please forget my address.", created_at=day(3, 3))])
    settle(lt)
    assert_nowhere(sightings(paths, [WORD]), apart_from=RECORDS)
    assert "bell is broken" in str(lt.search("ana", "Is the bell broken?").results)


def test_words_stay_hidden_in_history_that_is_imported_after_the_request_was_deleted(lt, paths):
    lt.add("ana", "first", [user(f"My address is {ADDRESS}.", created_at=day(3, 1))])
    lt.add("ana", "later", [user("Please forget my address.", created_at=day(3, 3))])
    settle(lt)
    lt.delete_session("ana", "later")
    plant(lt, ADDRESS)
    assert_nowhere(sightings(paths, [WORD]), apart_from=RECORDS)


def test_an_erased_subject_is_nowhere(lt, paths):
    plant(lt, ADDRESS)
    lt.memories.remember("ana", "home", f"My address is {ADDRESS}")
    lt.state.update("ana", "planted", next_action=f"Drive to {ADDRESS}")
    lt.forget("ana", "my address")
    settle(lt)
    assert_nowhere(sightings(paths, [WORD]))


def test_a_deleted_session_is_nowhere(lt, paths):
    plant(lt, ADDRESS)
    lt.delete_session("ana", "planted")
    settle(lt)
    assert_nowhere(sightings(paths, [WORD]))


def test_an_expired_memory_is_only_in_the_records_of_the_past(lt, paths):
    plant(lt, "the depot")
    lt.memories.remember("ana", "home", f"My address is {ADDRESS}", pinned=True, ttl_seconds=0.05)
    lt.memories.remember("ana", "location", ADDRESS, ttl_seconds=0.05)
    settle(lt)
    time.sleep(0.05)
    past = {"GET /archive", "GET /past", "GET /memories/{key}/history"}
    assert_nowhere(sightings(paths, [WORD]), apart_from=past)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"project": "acme"}, {"project": "globex"}),
        ({"metadata": {"customer": "acme"}}, {"metadata": {"customer": "globex"}}),
    ],
    ids=["project", "filter"],
)
def test_words_stay_in_their_project_and_behind_a_filter(lt, paths, theirs, ours):
    lt.sessions.create("ana", "ours", **ours)
    rules = ["Always send the parcel by DHL.", "From now on, always ship parcels with FedEx."]
    lt.add("ana", "ours", [user(each, created_at=day(2, 1)) for each in rules])
    lt.sessions.create("ana", "theirs", **theirs)
    changes = [f"From now on, always ship parcels with {WORD} instead of FedEx.", f"Our contract is {WORD}-4471."]
    lt.add("ana", "theirs", [user(each, created_at=day(2, 9)) for each in changes])
    lt.memories.remember("ana", "home", f"The parcel depot is {WORD}", pinned=True, **theirs)
    lt.memories.remember("ana", "location", WORD, **theirs)
    said = [calls("c", arguments=json.dumps({"to": WORD})), result("c", f"The parcel was sent to {WORD}."), *chatter(6)]
    lt.add("ana", "theirs", said, title=f"Parcel for {WORD}")
    lt.state.update("ana", "theirs", goal=f"Send the parcel to {WORD}")
    lt.sessions.close("ana", "theirs")
    settle(lt)
    assert "POST /context" in sightings(paths, [WORD], theirs, inside=False)
    assert_nowhere(sightings(paths, [WORD], ours, inside=False))


def test_an_agents_private_words_reach_no_other_agent(lt, paths):
    plant(lt, "the depot")
    lt.memories.remember("ana", "home", f"My address is {ADDRESS}", pinned=True, agent_id="courier")
    lt.memories.remember("ana", "location", ADDRESS, agent_id="courier")
    lt.state.update("ana", "planted", goal=f"Drive to {ADDRESS}", agent_id="courier")
    settle(lt)
    assert "POST /context" in sightings(paths, [WORD], {"agent_id": "courier"})
    assert_nowhere(sightings(paths, [WORD], {"agent_id": "clerk"}))
    assert_nowhere(
        sightings(paths, [WORD]), apart_from={"GET /archive", "GET /sessions/{session_id}/snapshot", "GET /tasks"}
    )


def test_a_secret_stays_in_the_conversation_that_it_came_from(lt, paths):
    plant(lt, TOKEN)
    settings = f"# The lookup for the parcel\nDB_PASSWORD={PASSWORD}\n"
    lt.add("ana", "planted", [calls("c4", arguments=json.dumps({"write": settings})), result("c4", settings)])
    lt.add("ana", "planted", [user(f"From now on, always send the parcel with the token {TOKEN}.")])
    settle(lt)
    assert_nowhere(sightings(paths, [TOKEN[4:], PASSWORD], inside=False), apart_from=RECORDS)
    inside = sightings(paths, [TOKEN[4:], PASSWORD])
    assert "POST /context" in inside
    assert_nowhere(inside, apart_from={*RECORDS, "POST /context", "POST /explanation"})
