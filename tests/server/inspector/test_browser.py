"""The page, as a person uses it."""

import json
import re

import pytest
from playwright.sync_api import expect

from longthread.admin.keys import Keys
from longthread.server.app import create_app
from tests.serving import serving

MARKUP = "<img src=x onerror=alert(1)><b>\"'&amp;/?#%2F</b>"
SPARE_KEY = "🔑🔑 The spare key is under the blue pot, Priya says. 备用钥匙在蓝色花盆下面。"


def said(*texts, **more):
    return [{"id": f"m{at}", "role": "user", "content": text, **more} for at, text in enumerate(texts, 1)]


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def tab_to(page, target):
    """Presses Tab until `target` has the focus. Every stop on the way must show that it has."""
    expect(target).to_be_attached()
    for _ in range(60):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
        outlines = page.eval_on_selector_all(":focus", "all => all.map(each => getComputedStyle(each).outlineStyle)")
        assert "none" not in outlines
    pytest.fail("Tab does not reach it")


@pytest.fixture(scope="module")
def ana(memory):
    memory.add(
        "ana", "house", said("Good morning.", SPARE_KEY, "I met Priya in Lisbon, and later Tomasz."), title="House"
    )
    memory.add("ana", "garden", said(*(f"Which pot suits seedling {n}? Perhaps the clay one." for n in range(30))))
    memory.wait("ana")
    return "ana"


@pytest.fixture(scope="module")
def marked(memory):
    """A user with markup in every place that takes text."""
    memory.add(MARKUP, MARKUP, [{"id": MARKUP, "role": "user", "name": MARKUP, "content": f"I saw Priya {MARKUP}"}])
    memory.add(
        MARKUP,
        MARKUP,
        said("w" * 400),
        title=f"{MARKUP}{'w' * 200}",
        project=f"{MARKUP}{'w' * 200}",
        metadata={MARKUP: "w" * 500},
    )
    for value in (f"{MARKUP}{'w' * 200}", MARKUP):
        memory.memories.remember(MARKUP, MARKUP, value, kind=MARKUP, agent_id=MARKUP)
    memory.state.update(MARKUP, MARKUP, goal=MARKUP, errors=[{"text": MARKUP, "source": MARKUP}], agent_id=MARKUP)
    memory.sessions.close(MARKUP, MARKUP)
    memory.wait(MARKUP)
    return MARKUP


def test_the_context_is_the_apis_and_a_passage_leads_to_its_place(page, visit, memory, ana):
    visit("context", ana)
    page.get_by_role("textbox", name="Input", exact=True).fill("Where is the spare key?")
    page.get_by_label("Budget").fill("200")
    press(page, "Build")
    context = memory.context(ana, "Where is the spare key?", budget=200, trace=True)
    expect(page.locator(".total")).to_have_text(f"{context.tokens} of 200 tokens")
    expect(page.locator(".legend .figure")).to_have_text([str(size) for size in context.sections.values() if size])
    expect(page.locator(".facts")).to_contain_text(context.trace.route.reason)
    expect(page.locator(".outcome")).to_contain_text(f"Recalled {len(context.passages)} passage")
    recalled, whole = (page.locator(part).bounding_box()["width"] for part in (".bar [title^=Recalled]", ".bar"))
    assert recalled / whole == pytest.approx(context.sections["recall"] / 200, abs=0.02)

    best = page.locator(".passage", has_text="spare key")
    expect(best.locator(".signals")).to_contain_text(re.compile(r"keywords \d"))
    expect(best.locator(".text")).to_have_attribute("lang", "zh")
    best.get_by_role("link").click()
    expect(page.locator("mark")).to_have_text(SPARE_KEY)
    expect(page.locator(".message[aria-current]")).to_be_focused()
    page.get_by_role("link", name="Context", exact=True).click()
    expect(page.locator(".total")).to_have_text(f"{context.tokens} of 200 tokens")


def test_what_was_dropped_or_is_missing_gets_a_reason(page, visit, ana):
    visit("context", ana, input="Which pot suits a seedling?", budget=150, tab="dropped")
    expect(page.locator(".verdict").first).to_have_text(re.compile(r"(Not worth its tokens|Did not fit).{20}"))
    page.get_by_role("searchbox").fill("no such words")
    expect(page.get_by_text("Nothing here matches")).to_be_visible()
    for asked, reason in {
        "Where is the spare key?": "It is quoted in the context",
        "thanks!": "no search was made",
    }.items():
        visit("context", ana, input=asked, tab="missing")
        page.get_by_label("What should it have remembered?").fill("备用钥匙")
        press(page, "Trace it")
        expect(page.locator(".passage", has_text="spare key").locator(".verdict")).to_contain_text(reason)


@pytest.mark.parametrize("size", [(1280, 720), (360, 640)], ids=["laptop", "phone"])
def test_the_answer_is_in_view_under_its_conversations_title(page, visit, memory, size):
    long = "😀 Bring two torches. " * 35 + "The ferry leaves Mallaig at six. " + "Book a table. " * 10
    memory.add("traveller", "chat-1", [{"id": "m", "role": "assistant", "content": long}], title="Trip to Skye")
    page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
    visit("context", "traveller", input="When does the ferry leave?")
    best = page.locator(".passage").first
    expect(best.locator(".focus")).to_have_text("The ferry leaves Mallaig at six.")
    expect(best.locator(".focus")).to_be_in_viewport(ratio=1)
    expect(best.locator("mark")).to_have_text(["ferry", "leaves"])
    expect(best.get_by_role("link")).to_have_text("Trip to Skye")
    press(page, "Show all")
    expect(best.locator(".text")).to_have_text(long.strip())


def test_an_answer_in_the_recent_turns_leads(page, visit, ana):
    visit("context", ana, input="Where is the spare key?", session="house")
    expect(page.locator(".passage").first).to_have_text(re.compile("In the recent turns.*blue pot"))


def test_nothing_needed_is_said_with_the_saving(page, visit, memory, ana):
    visit("context", ana, input="Thanks!")
    expect(page.locator(".outcome")).to_contain_text(re.compile(r"Nothing was needed.*saves \d+ \(9\d%\)"))


def test_what_was_never_stored_is_said_to_be_absent_and_stays_traced(page, visit, ana):
    visit("context", ana, input="Where is the spare key?")
    page.get_by_role("tab", name="Missing something?").click()
    page.get_by_label("What should it have remembered?").fill("the spare zebra")
    press(page, "Trace it")
    expect(page.locator(".absent")).to_contain_text("“zebra” is nowhere in this user's history or memories")
    page.get_by_label("Budget").fill("500")
    press(page, "Build")
    expect(page.locator(".total")).to_contain_text("of 500")
    page.locator(".nearest summary").click()
    expect(page.locator(".passage").first).to_contain_text("Does not say “zebra”")
    expect(page.locator(".verdict")).to_have_count(0)
    visit("sessions", ana, q="zebra")
    expect(page.locator(".absent")).to_contain_text("“zebra” is nowhere")
    expect(page.locator(".passage")).to_have_count(0)


def test_typed_ids_and_times_mean_what_they_show(browser, server, ana):
    with browser.new_page(timezone_id="Asia/Kolkata") as page:
        page.goto(f"{server}/ui#/users")
        page.get_by_label("User id").fill(f"{ana} ")
        press(page, "Open")
        page.get_by_role("textbox", name="Input", exact=True).fill("What did I say yesterday?")
        page.get_by_text("More options").click()
        page.get_by_label("Asked at").fill("2025-12-14T01:30")
        press(page, "Build")
        expect(page.locator(".reading")).to_contain_text("13 Dec 2025, 00:00 to 14 Dec 2025, 00:00")
        expect(page.get_by_label("Asked at")).to_have_value("2025-12-14T01:30")
        assert f"user={ana}&" in page.url


def test_a_result_is_shown_with_its_call_and_chinese_as_itself(page, visit, memory):
    calls = [
        {"id": city, "type": "function", "function": {"name": "weather", "arguments": json.dumps(city)}}
        for city in ("北京", "上海")
    ]
    result = {"role": "tool", "tool_call_id": "上海", "content": json.dumps(["多云"])}
    memory.add("caller", "s", [*said(r"What is \u4e2d?"), {"role": "assistant", "tool_calls": calls}, result])
    visit("sessions", "caller", session="s")
    expect(page.locator(".message .text")).to_have_text(
        [r"What is \u4e2d?", 'weather("北京") weather("上海")', '["多云"]']
    )
    expect(page.locator(".answers")).to_have_text('Result of weather("上海")')


def test_projects_metadata_and_edits(page, visit, memory):
    memory.add("pia", "api", said("The deploy target is walrus."), project="api", metadata={"desk": "north"})
    memory.add("pia", "web", said("The deploy target is ocelot."), project="web")
    memory.add("crew", "wiki", said("Every deploy target needs a heron."))
    memory.memories.remember("pia", "runner", "make")
    memory.memories.remember("pia", "runner", "tox", project="api", metadata={"sure": True})

    visit("context", "pia", input="What is the deploy target?", project="api", also="crew")
    expect(page.locator(".passage", has_text="walrus")).to_contain_text('desk: "north"')
    expect(page.locator(".passage")).to_have_count(2)
    page.locator(".passage", has_text="shared by crew").get_by_role("link").click()
    expect(page.locator("mark")).to_contain_text("heron")
    traced = {"input": "What is the deploy target?", "project": "api", "tab": "missing"}
    visit("context", "pia", also="crew", expected="heron", **traced)
    expect(page.locator(".passage", has_text="shared by crew").locator(".verdict")).to_contain_text("Recalled")
    visit("context", "pia", expected="ocelot", **traced)
    expect(page.locator(".passage", has_text="in web")).to_contain_text("In another project")
    page.get_by_role("link", name="Try in that project").click()
    expect(page.locator(".passage", has_text="ocelot").locator(".verdict")).to_contain_text("Recalled")

    visit("memories", "pia")
    page.locator(".memory", has_text="tox").get_by_role("button", name="Pin").click()
    expect(page.locator(".memory", has_text="pinned")).to_contain_text("sure: true")
    page.locator(".memory", has_text="make").get_by_role("button", name="Delete").click()
    press(page, "Delete")
    expect(page.locator(".memory")).to_have_count(1)
    assert [(each.value, each.project) for each in memory.memories.list("pia").items] == [("tox", "api")]

    visit("sessions", "pia", project="web")
    page.locator(".session a").click()
    press(page, "Move")
    page.get_by_role("dialog").get_by_role("combobox").select_option("api")
    press(page, "Move")
    expect(page.locator("main")).to_contain_text("in api")


def test_one_menu_keeps_every_screen_to_a_project(page, visit, memory):
    for project, name in (("api", "Walrus"), ("web", "Ocelot")):
        memory.add("scoped", project, said(f"I asked Tomasz about {name}."), project=project)
        memory.state.update("scoped", project, goal=f"Ship {name}")
        memory.memories.remember("scoped", "target", name, project=project)
    memory.wait("scoped")
    visit("context", "scoped", input="What did I ask Tomasz about?")
    page.get_by_label("Project").select_option("web")
    for view in ("Sessions", "Memories", "Tasks", "Graph", "Context"):
        expect(page.locator("nav a", has_text=view)).to_have_attribute("href", re.compile("project=web"))
        page.locator("nav a", has_text=view).click()
        expect(page.locator("main")).to_have_text(re.compile(f"^{view}.*Ocelot"))
        expect(page.locator("main")).not_to_contain_text("Walrus")
    page.get_by_role("link", name="Import", exact=True).click()
    chat = {"name": "a.json", "mimeType": "application/json", "buffer": json.dumps(said("Imported.")).encode()}
    page.locator("input[type=file]").set_input_files(chat)
    expect(page.locator(".uploads")).to_contain_text("1 message")
    assert len(memory.sessions.list("scoped", project="web").items) == 2
    visit("memories", "scoped", project="wbe")
    expect(page.locator(".empty")).to_contain_text("no project “wbe”")


def test_sessions_are_a_timeline_of_digests(page, visit, memory):
    for month, asked, reply in (
        (3, "How do I bleed a radiator?", "Open the valve."),
        (5, "明天会下雨吗？", "明天是晴天。"),
    ):
        turns = [{"role": "user", "content": asked}, {"role": "assistant", "content": reply}]
        memory.add("diarist", str(month), [each | {"created_at": f"2025-0{month}-02T09:00:00Z"} for each in turns])
    memory.wait("diarist")
    visit("sessions", "diarist")
    months = [re.compile("May 2025Fri 2明天会下雨吗.*明天是晴天"), re.compile("March 2025.*radiator.*Open the valve")]
    expect(page.locator(".session")).to_have_text(months)


def test_the_trace_outlives_a_visit_to_memories_but_not_its_question(page, visit, ana):
    visit("context", ana, input="Where is the spare key?")
    page.get_by_role("tab", name="Missing something?").click()
    page.get_by_label("What should it have remembered?").fill("blue pot")
    press(page, "Trace it")
    for view in ("Memories", "Context"):
        page.get_by_role("link", name=view, exact=True).click()
        expect(page.locator("h1")).to_have_text(view)
    expect(page.locator(".verdict").first).to_contain_text("Recalled")
    page.get_by_role("textbox", name="Input", exact=True).fill("Who did I meet in Lisbon?")
    press(page, "Build")
    expect(page.locator(".query")).to_contain_text("Lisbon")
    page.get_by_role("tab", name="Missing something?").click()
    expect(page.get_by_label("What should it have remembered?")).to_have_value("")


def test_an_input_that_was_read_as_taking_up_a_talk_is_not_said_to_lack_a_subject(page, visit, memory):
    memory.add("queuer", "old", said("RabbitMQ is our message queue.", created_at="2025-01-06T09:00:00Z"))
    memory.add("queuer", "new", said("The boiler leaks."))
    visit("context", "queuer", input="Go on.", tab="missing", expected="RabbitMQ")
    expect(page.locator(".verdict")).to_contain_text("taking up the last conversation")
    visit("context", "queuer", input="We need a message queue. Make the call.", tab="missing", expected="RabbitMQ")
    expect(page.locator(".verdict")).to_contain_text(re.compile("Recalled|Try the thorough effort"))


def test_the_headline_counts_a_memory_that_holds_the_answer(page, visit, memory):
    memory.memories.remember("keyed", "locker", "Number 52")
    memory.wait("keyed")
    visit("context", "keyed", input="Which locker is mine?")
    expect(page.locator(".outcome h2")).to_have_text("Recalled 1 memory")


def test_a_marked_span_counts_characters_as_the_server_does(page, visit, memory):
    text = "😀 filler. " * 3000 + "the needle" + " 😀" * 9000
    memory.add("long", "s", said(text))
    start = text.index("the needle")
    visit("sessions", "long", session="s", message="m1", start=start, end=start + 10)
    expect(page.locator("mark")).to_have_text("the needle")
    expect(page.locator("mark")).to_be_in_viewport()
    press(page, "Next part")
    expect(page.locator(".message")).to_contain_text(f"Characters 37,001 to 45,000 of {len(text):,}")


@pytest.mark.parametrize(
    ("view", "params"),
    [
        ("context", {"input": f"Priya {MARKUP}"}),
        ("context", {"input": MARKUP, "session": MARKUP, "agent": MARKUP, "system": MARKUP, "tab": "prompt"}),
        ("sessions", {}),
        ("sessions", {"q": MARKUP}),
        ("sessions", {"session": MARKUP, "message": MARKUP}),
        ("sessions", {"session": MARKUP, "tab": "summaries"}),
        ("sessions", {"session": f"absent {MARKUP}"}),
        ("memories", {"agent": MARKUP}),
        ("memories", {"agent": MARKUP, "tab": "past"}),
        ("tasks", {}),
        ("tasks", {"session": MARKUP, "agent": MARKUP}),
        ("graph", {"entity": "priya"}),
        ("users", {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "+".join(value),
)
def test_markup_stays_text_and_a_phone_needs_no_sideways_scrolling(page, visit, marked, view, params):
    page.set_viewport_size({"width": 360, "height": 700})
    visit(view, marked, **params)
    expect(page.locator("main")).to_contain_text("<img src=x onerror=alert(1)><b>")
    assert page.locator("main img").count() == 0
    assert page.locator("[role=alert]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")


def test_the_keyboard_alone_is_enough(page, visit, ana):
    page.goto("about:blank")
    visit("tasks", ana)
    tab_to(page, page.get_by_role("link", name="Context", exact=True))
    page.keyboard.press("Enter")
    tab_to(page, page.get_by_role("textbox", name="Input", exact=True))
    page.keyboard.insert_text("备用钥匙在哪里")
    page.keyboard.press("Enter")
    expect(page.locator(".total")).to_be_visible()
    expect(page.get_by_role("textbox", name="Input", exact=True)).to_be_focused()
    tab_to(page, page.get_by_role("tab", name="Recalled"))
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_role("tabpanel")).to_contain_text("as the model would get them")
    page.keyboard.press("Home")
    tab_to(page, page.locator(".passage", has_text="spare key").get_by_role("link"))
    page.keyboard.press("Enter")
    expect(page.locator(".message[aria-current]")).to_be_focused()
    delete = page.locator(".message[aria-current]").get_by_role("button", name="Delete")
    tab_to(page, delete)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Cancel")).to_be_focused()
    page.keyboard.press("Escape")
    expect(delete).to_be_focused()


def test_enter_that_picks_a_chinese_word_does_not_submit(page, visit, ana):
    visit("context", ana)
    page.get_by_role("textbox", name="Input", exact=True).fill("yaoshi")
    page.get_by_role("textbox", name="Input", exact=True).dispatch_event(
        "keydown", {"key": "Enter", "isComposing": True}
    )
    assert "yaoshi" not in page.evaluate("location.hash")


def test_task_state_is_stepped_through_and_restored(page, visit, memory):
    for changes in ({"plan": ["dump", "load"]}, {"plan": ["load"], "completed": ["导出"]}, {"goal": "Move billing"}):
        memory.state.update("tasker", "s", **changes)
    visit("tasks", "tasker")
    page.get_by_role("link", name="Move billing").click()
    expect(page.locator(".facts ins")).to_have_text(["Move billing"])
    page.get_by_role("slider").press("ArrowLeft")
    expect(page.locator(".facts ins")).to_have_text(["导出"])
    expect(page.locator(".facts del")).to_have_text(["dump"])
    assert "version=2" in page.url
    press(page, "Restore this version")
    press(page, "Restore")
    expect(page.locator("output")).to_have_text("Version 4 of 4")
    assert memory.state.get("tasker", "s").goal is None


def test_a_reordered_plan_is_marked_and_restoring_has_a_way_on(page, visit, memory):
    for plan in (["dump", "load", "check"], ["check", "dump", "load"]):
        memory.state.update("mover", "s", plan=plan)
    visit("tasks", "mover", session="s")
    expect(page.locator(".facts .moved")).to_have_text(["check"])
    press(page, "← Older")
    press(page, "Restore this version")
    expect(page.get_by_role("dialog")).to_be_visible()
    memory.state.update("mover", "s", goal="Ship it")
    press(page, "Restore")
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("Ship it.*Press Restore again"))
    press(page, "Restore")
    expect(page.locator("output")).to_have_text("Version 4 of 4")
    memory.sessions.close("mover", "s")
    visit("tasks", "mover", session="s", version=3)
    expect(page.get_by_role("button", name="Restore")).to_have_count(0)
    memory.sessions.create("mover", "7f3a", title="Monday's work")
    press(page, "Continue in another session")
    menu = page.get_by_role("dialog").get_by_role("combobox")
    expect(menu.locator("option")).to_have_text([re.compile("^Monday's work"), "A new session…"])
    menu.select_option("")
    page.get_by_label("Id of the new session").fill("Monday's work")
    press(page, "Copy the state")
    expect(page.get_by_role("alert")).to_contain_text("Choose it from the menu")
    menu.select_option("7f3a")
    press(page, "Copy the state")
    expect(page.locator("output")).to_have_text("Version 1 of 1")
    assert (memory.state.get("mover", "7f3a").goal, len(memory.sessions.list("mover").items)) == ("Ship it", 2)


def test_the_graph_is_walked(page, visit, ana):
    visit("graph", ana)
    expect(page.locator(".star .centre")).to_have_text("Priya")
    page.locator(".star").get_by_role("link", name="Lisbon: 1 shared passage").press("Enter")
    expect(page.locator(".star .centre")).to_have_text("Lisbon")
    page.get_by_label("Find a name").fill("tom")
    expect(page.locator(".names li")).to_have_text(["Tomasz1"])
    visit("graph", ana, entity="seedling")
    expect(page.locator(".passage").first).to_contain_text("Which pot suits seedling")


def test_a_message_and_a_session_are_deleted(page, visit, memory):
    memory.add("eraser", MARKUP, said("keep", "erase"))
    visit("sessions", "eraser", session=MARKUP, message="m2")
    press(page, "Delete")
    press(page, "Delete")
    expect(page.locator(".message .text")).to_have_text(["keep"])
    visit("sessions", "eraser", session=MARKUP, message="m2")
    expect(page.locator(".notice")).to_contain_text("It may have been deleted")
    page.locator(".heading").get_by_role("button", name="Delete").click()
    press(page, "Delete")
    expect(page.get_by_text("No sessions yet")).to_be_visible()
    assert memory.status("eraser").messages == 0


def test_an_id_that_a_browser_would_resolve_is_refused(page, visit, memory):
    memory.add("dots", "s", [{"id": "..", "role": "user", "content": "hello"}])
    visit("sessions", "dots", session="s")
    press(page, "Delete")
    press(page, "Delete")
    expect(page.get_by_role("alert")).to_contain_text('cannot put the id ".."')
    assert memory.status("dots").messages == 1


def test_dropped_files_are_imported_and_watched(page, visit, memory):
    visit("memories", "dropper")
    files = [["聊天.json", json.dumps(said("你好", "The boiler leaks."))], [f"{MARKUP}.txt", "not a chat"]]
    carried = page.evaluate_handle(
        """files => {
          const carried = new DataTransfer();
          for (const [name, text] of files) carried.items.add(new File([text], name));
          return carried;
        }""",
        files,
    )
    page.dispatch_event("main", "drop", {"dataTransfer": carried})
    expect(page.locator(".uploads > li", has_text="聊天.json")).to_contain_text("2 messages")
    expect(page.locator(".problems")).to_contain_text(f"{MARKUP}.txt: is neither JSON nor a table")
    expect(page.get_by_text("2 messages stored. All are indexed.")).to_be_visible()
    assert memory.search("dropper", "boiler").results[0].text == "The boiler leaks."


def test_a_pdf_and_a_photo_are_called_what_they_are(page, visit):
    visit("import", "muddled")
    files = {
        "scan.pdf": b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n",
        "cat.jpg": b"\xff\xd8\xff\xe0\0\x10JFIF\0" + bytes(range(256)),
    }
    page.locator("input[type=file]").set_input_files(
        [{"name": n, "mimeType": "", "buffer": b} for n, b in files.items()]
    )
    expect(page.locator(".problems")).to_have_text(
        [re.compile(f"not a chat export.*{kind}") for kind in ("jpeg", "pdf")]
    )
    expect(page.locator(".uploads")).not_to_contain_text(re.compile("encoding", re.I))


def test_an_imports_error_names_a_field_of_the_page(page, visit):
    visit("import", "dater")
    table = {"name": "a.csv", "mimeType": "text/csv", "buffer": b"role,text,date\nuser,hi,03/04/2025\n"}
    page.locator("input[type=file]").set_input_files(table)
    expect(page.locator(".problems")).to_contain_text("set “Date order” to “Day first”")
    expect(page.locator(".problems")).not_to_contain_text("--")
    page.get_by_label("Date order").select_option("dmy")
    press(page, "Import again with the options above")
    expect(page.locator(".uploads > li").first).to_contain_text("1 message")


def test_a_long_session_and_a_long_list_are_drawn_a_part_at_a_time(page, visit, memory):
    memory.add("many", "s", said(*(f"n{n}" for n in range(1, 401))), background=True)
    for n in range(60):
        memory.sessions.create("many", f"empty-{n}")
    visit("sessions", "many")
    press(page, "Show more (36 left)")
    expect(page.locator(".session")).to_have_count(61)
    visit("sessions", "many", session="s")
    for left in range(360, 160, -40):
        press(page, f"Show later ({left})")
    expect(page.get_by_role("button", name="Show earlier (40)")).to_be_attached()
    expect(page.locator(".message .text")).to_have_text([f"n{n}" for n in range(41, 241)])
    press(page, "Go to the end")
    expect(page.get_by_text("n400", exact=True)).to_be_in_viewport()


def test_empty_views_and_errors_say_what_to_do(page, visit, ana):
    empty = {"context": "no history yet", "sessions": "No sessions", "tasks": "No task state", "graph": "No names"}
    for view, words in {**empty, "constructor": "No such page"}.items():
        visit(view, "nobody")
        expect(page.locator(".empty")).to_contain_text(words)
    visit("context", ana, input="Where is the spare key?", budget=3)
    expect(page.get_by_role("alert")).to_have_text(re.compile("^The system text .* Raise the budget"))
    visit("context", ana, input="Where is the spare key?", budget=0)
    expect(page.get_by_role("alert")).to_have_text("The budget should be greater than or equal to 1.")
    visit("tasks", ana, session="mistyped", version=3)
    expect(page.locator("main")).not_to_contain_text("session_id")
    visit("context", ana, input="Where is the spare key?", session="mistyped")
    expect(page.locator(".notice")).to_contain_text("no session “mistyped”")
    page.route("**/summaries", lambda route: route.abort(), times=1)
    visit("sessions", ana)
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    press(page, "Try again")
    expect(page.locator(".session")).to_have_count(2)


def test_the_theme_follows_the_system_until_one_is_chosen(page, visit, ana):
    def is_dark():
        return int(re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]) < 64

    visit("tasks", ana)
    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    press(page, "Theme: auto")
    page.reload()
    expect(page.get_by_role("button", name="Theme: light")).to_be_visible()
    assert not is_dark()


def test_a_narrow_read_only_key(page, lt):
    for user in ("bo", "ana"):
        lt.memories.remember(user, "k", f"{user}'s secret")
    keys = Keys.of(lt)
    secret, _ = keys.create(user_id="ana", read_only=True)
    with serving(create_app(lt)) as url:
        page.goto(f"{url}/ui#/memories")
        page.get_by_label("API key").fill("wrong")
        press(page, "Open")
        expect(page.get_by_role("alert")).to_contain_text("refused that key")
        page.get_by_label("API key").fill(secret)
        press(page, "Open")
        expect(page.locator(".memory .text")).to_have_text("ana's secret")
        expect(page.locator("main").get_by_role("button")).to_have_text(["History"])
        assert secret not in page.url + page.evaluate("JSON.stringify(localStorage) + document.cookie")
        page.goto(f"{url}/ui#/memories?user=bo")
        expect(page.locator(".empty")).to_contain_text("for one user only")
        page.get_by_role("link", name="Open ana").click()
        press(page, "Forget key")
        expect(page.get_by_label("API key")).to_be_focused()
        assert page.evaluate("sessionStorage.length") == 0
        page.goto("about:blank")
