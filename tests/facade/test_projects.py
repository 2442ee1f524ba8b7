"""A request in a project sees that project's things and those of no project."""

import pytest

from longthread import InvalidInputError, NotFoundError
from longthread.records.base import to_json
from tests.making import assistant, chatter, day, framed, settle, text_in, user

POETRY, NPM = "Always use poetry to install packages.", "Always use npm to install packages."


@pytest.fixture
def two(lt):
    """Two projects and a session of none, each with a word of its own."""
    for name, word, rule in (("api", "walrus", POETRY), ("web", "ocelot", NPM), (None, "heron", "Nice weather.")):
        said = [user(f"Priya Nair says the deploy target is {word}.", id="m"), assistant(f"Noted: {word}."), user(rule)]
        lt.add("ana", name or "loose", said, project=name)
        lt.sessions.close("ana", name or "loose")
    settle(lt)
    return lt


def words_in(thing):
    return {word for word in ("walrus", "ocelot", "heron", "poetry", "npm") if word in to_json(thing)}


def test_every_part_of_a_context_keeps_to_the_project(two):
    two.memories.remember("ana", "mascot", "A walrus", project="api", pinned=True)
    two.memories.remember("ana", "deploy", "The deploy target is ocelot", project="web")
    settle(two)
    for text in (
        "What deploy target did Priya Nair name?",
        "Summarise all we discussed about the deploy target",
    ):
        seen = {
            project: words_in(two.context("ana", text, project=project, effort="thorough", trace=True))
            for project in ("api", "web", "new", "", None)
        }
        assert seen["api"] == {"walrus", "poetry", "heron"}
        assert seen["web"] == {"ocelot", "npm", "heron"}
        assert seen["new"] == seen[""] == {"heron"}
        assert seen[None] == {"walrus", "ocelot", "heron", "poetry", "npm"}
    found = two.search("ana", "deploy target", project="web").results
    assert {(each.session_id, each.project) for each in found} == {("web", "web"), ("loose", None)}


@pytest.fixture
def overview(two, monkeypatch):
    """Gives the summaries for a question that is taken to ask for them, even where their sessions are quoted."""
    monkeypatch.setattr("longthread.retrieval.route._plan", lambda *_: ("sum_up", "the test says so"))
    monkeypatch.setattr("longthread.retrieval.builder.telling", lambda lines, quoted: lines)
    return lambda **scope: framed(two.context("ana", "The deploy target", **scope), "summaries")


def test_an_overview_has_the_summaries_of_the_project_in_place_of_the_one_across_sessions(overview):
    assert "across sessions" in overview()
    assert words_in(overview(project="api")) - {"poetry"} == {"walrus", "heron"}


def test_an_overview_keeps_to_a_filter_or_does_not_come(overview):
    assert words_in(overview(filters={"session_id": "web"})) - {"npm"} == {"ocelot"}
    assert overview(filters={"since": "2000-01-01"}) == overview(filters={"role": "user"}) == ""


def test_the_live_session_gives_the_default_and_a_new_one_picks_up_its_own_projects_last(two):
    two.state.update("ana", two.sessions.resume("ana", "api").id, goal="Ship the walrus")
    for number in range(10):
        two.add("ana", f"later{number}", [user("The ocelot build is red.")], project="web")
    two.sessions.create("ana", "today", project="api")
    context = two.context("ana", "Continue", session_id="today")
    assert words_in(context) == {"walrus", "poetry"}
    assert "Ship the walrus" in framed(context, "task_state")
    assert words_in(two.context("ana", "Continue", session_id="today", project="web")) == {"ocelot", "npm"}


def test_a_name_that_is_common_elsewhere_still_links_within_the_project(lt):
    lt.add("ana", "web", [user(f"Marta Quill closed ticket number {n}.") for n in range(30)], project="web")
    said = [user("My landlord is Marta Quill."), *chatter(12), user("Marta Quill keeps bees.", id="hop")]
    lt.add("ana", "home", said, project="home")
    settle(lt)
    trace = lt.context("ana", "What hobby has my landlord?", project="home", trace=True).trace
    assert {each.session_id for each in trace.candidates} == {"home"}
    assert "graph" in next(each for each in trace.candidates if each.message_id == "hop").found_by


def test_distilled_memories_inherit_the_project_but_for_facts_about_the_person(lt):
    lt.add("ana", "a", [user("I live in Oslo."), user(POETRY)], project="api")
    lt.add("ana", "b", [user(POETRY)], project="cli")
    settle(lt)
    held = lt.memories.list("ana").items
    assert {(each.value, each.project) for each in held} == {
        ("I live in Oslo.", None),
        (POETRY, "api"),
        (POETRY, "cli"),
    }
    assert lt.memories.profile("ana").profile["instructions"] == []
    elsewhere = framed(lt.context("ana", "Where do I live?", project="web"), "memories")
    assert ("Oslo" in elsewhere, "poetry" in elsewhere) == (True, False)
    assert '(in "api")' in framed(lt.context("ana", "Install it"), "memories")

    rule = next(each for each in held if each.project == "api")
    lt.memories.forget("ana", rule.key, project="cli")
    assert lt.memories.remember("ana", rule.key, rule.value, pinned=True).project == "api"


def test_each_project_has_its_own_value_of_a_key(lt):
    memories = lt.memories
    for value, project in (("make", None), ("tox", "api"), ("jest", "web"), ("pytest", "api")):
        memories.remember("ana", "runner", value, project=project, pinned=True)
    values = [memories.recall("ana", "runner", project=each).value for each in ("api", "web", "cli", "", None)]
    assert values == ["pytest", "jest", "make", "make", "make"]
    assert [each.value for each in memories.history("ana", "runner", project="api")] == ["tox", "pytest"]
    assert [each.value for each in memories.list("ana", project="web").items] == ["make", "jest"]
    shown = text_in(lt.context("ana", "Run the tests", project="api"))
    assert [word for word in ("make", "tox", "jest", "pytest") if word in shown] == ["pytest"]

    assert memories.forget("ana", "runner", project="").value == "make"
    assert memories.recall("ana", "runner").value == "pytest"
    with pytest.raises(NotFoundError):
        memories.recall("ana", "runner", project="cli")
    memories.forget("ana", "runner")
    assert memories.list("ana").items == []


def test_a_moved_session_takes_its_memories_along_at_once(two):
    def seen(project):
        return words_in(two.context("ana", "The deploy target?", project=project, effort="thorough")) - {"heron"}

    assert two.sessions.move("ana", "api", "web").project == "web"
    assert (seen("api"), seen("web")) == (set(), {"walrus", "poetry", "ocelot", "npm"})
    assert two.sessions.move("ana", "api", None).project is None
    assert seen("api") == {"walrus", "poetry"}
    assert two.memories.profile("ana").profile["instructions"] == [POETRY]
    with pytest.raises(NotFoundError):
        two.sessions.move("ana", "absent", "web")


def test_new_messages_move_a_session_and_repeated_ones_do_not(lt):
    def add(message_id, project):
        lt.add("ana", "s", [user("Hello", id=message_id)], project=project)
        return lt.sessions.get("ana", "s").project

    assert [add("1", None), add("1", "api"), add("1", "web"), add("2", None), add("3", "web"), add("4", "")] == [
        None,
        "api",
        "api",
        "api",
        "web",
        None,
    ]


def test_projects_are_listed_and_travel_in_archives(lt):
    lt.add("ana", "old", [user(POETRY, created_at=day(1, 1))], project="/srv/旧")
    talk = [user("Why is the build red?", created_at=day(2, 1)), assistant("A test fails.", created_at=day(2, 2))]
    lt.add("ana", "new", talk, project="web")
    lt.add("ana", "stub", [user("Hi", created_at=day(2, 3)), assistant("Hi", created_at=day(2, 3))], project="web")
    lt.add("ana", "loose", [user("Hi")])
    lt.memories.remember("ana", "owner", "Bo", project="docs")
    settle(lt)
    listed = lt.sessions.projects("ana")
    assert [tuple(dict(each).values()) for each in listed] == [
        ("web", 1, 2, 0, day(2, 2)),
        ("/srv/旧", 1, 1, 1, day(1, 1)),
        ("docs", 0, 0, 1, None),
    ]
    assert [[each.id for each in lt.sessions.list("ana", project=p).items] for p in ("web", "")] == [["new"], ["loose"]]
    assert lt.sessions.projects("nobody") == []

    lt.delete_session("ana", "stub")
    archive = lt.export_user("ana")
    lt.import_user("bo", archive)
    assert lt.sessions.projects("bo") == listed
    assert lt.import_user("bo", archive).memories == 0
    lt.sessions.load("cy", lt.sessions.export("ana", "new"))
    assert lt.sessions.get("cy", "new").project == "web"


@pytest.mark.parametrize("name", ["x" * 257, "a\nb", ["api"]], ids=["long", "control", "list"])
def test_a_bad_name_is_refused_everywhere(lt, name):
    for call in (
        lambda: lt.add("ana", "s", [user("Hi")], project=name),
        lambda: lt.sessions.create("ana", project=name),
        lambda: lt.sessions.list("ana", project=name),
        lambda: lt.memories.remember("ana", "k", 1, project=name),
        lambda: lt.memories.list("ana", project=name),
        lambda: lt.search("ana", "Hi", project=name),
        lambda: lt.context("ana", "Hi", project=name),
    ):
        with pytest.raises(InvalidInputError, match=r"^project: "):
            call()
    assert lt.users().items == []
