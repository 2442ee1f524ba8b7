"""Reviewing what is believed about a user, in the browser."""

import json
import re

import pytest
from playwright.sync_api import expect

from longthread import NotFoundError
from tests.server.inspector.test_browser import MARKUP, press, said

TOKEN = "ghp_x7Kq9mZt2LpV4nRw8YbC3dFh6JsA1eGu5TiO"


def act(page, words, name):
    page.locator(".memory:not(:has(.memory))", has_text=words).get_by_role("button", name=name, exact=True).click()


def prompt(memory, user, asked="What do you know about me and where I live?", **options):
    return json.dumps(memory.context(user, asked, **options).messages, ensure_ascii=False)


def test_it_opens_on_the_profile_and_the_instructions_and_each_can_be_put_right(page, visit, memory):
    turns = said("I live in Tartu.", "From now on, always answer in French.", "我对花生过敏。")
    memory.add("believed", "s", turns, title="First talk")
    memory.wait("believed")
    visit("memories", "believed")
    expect(page.locator("main h2")).to_have_text(["Profile", "Standing instructions1", "Learnt lately1"])
    home = page.locator("[data-section=profile] .memory")
    expect(home).to_have_text(re.compile("locationTartuI live in Tartu.learnt.*said in “First talk”"))

    act(page, "French", "Confirm")
    expect(page.locator(".memory", has_text="French")).to_contain_text("confirmed")
    expect(page.locator(".memory", has_text="French")).to_be_focused()
    act(page, "Tartu", "Correct")
    page.get_by_label("Words").fill("Lives in Porto")
    press(page, "Save")
    expect(home.locator("dd")).to_have_text("Porto")
    act(page, "花生", "Correct")
    page.get_by_label("Kind").select_option("note")
    press(page, "Save")
    expect(page.locator(".memory", has_text="花生").locator(".meta")).to_contain_text("note")

    memory.wait("believed")
    assert {each.kind for each in memory.memories.list("believed").items} == {"fact", "instruction", "note"}
    shown = prompt(memory, "believed", "Who lives in Porto?")
    assert "Lives in Porto" in shown and "answer in French" in shown and "said-" not in shown


def test_a_memory_is_moved_to_a_project_and_stays_there(page, visit, memory):
    memory.add("filer", "s", said("From now on, always indent with tabs."), project="api")
    memory.wait("filer")
    visit("memories", "filer")
    press(page, "Move")
    page.get_by_role("dialog").get_by_role("combobox").select_option(label="A new project…")
    page.get_by_label("Name of the new project").fill("web")
    press(page, "Move")
    expect(page.locator(".memory")).to_contain_text("in web")
    expect(page.locator("#project option")).to_have_text(["All projects", "api", "web"])
    memory.sessions.move("filer", "s", "cli")
    memory.edit_message("filer", "s", "m1", "From now on, always indent with tabs. Thanks.")
    memory.wait("filer")
    assert [each.project for each in memory.memories.list("filer").items] == ["web"]
    assert "with tabs" in prompt(memory, "filer", "Format this.", project="web")


def test_a_subject_is_erased_after_a_list_that_is_up_to_date(page, visit, memory):
    memory.add("erased", "s", said("Marek owes me money.", "The boiler leaks."))
    memory.memories.remember("erased", "debtor", "Marek")
    visit("memories", "erased")
    press(page, "Erase a subject")
    page.get_by_label("Subject", exact=True).fill("Zebulon")
    press(page, "List what would go")
    expect(page.get_by_role("alert")).to_contain_text("Nothing stored names this")
    page.get_by_label("Subject", exact=True).fill("Marek")
    press(page, "List what would go")
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("1 message and 1 memory would go.*owes me money"))
    memory.add("erased", "t", said("Marek called today."))
    press(page, "Erase for good")
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("called today.*nothing was erased"))
    assert memory.status("erased").messages == 3
    press(page, "Erase for good")
    expect(page.get_by_text("No memories yet")).to_be_visible()
    assert memory.status("erased").messages == 1


def test_what_is_hidden_is_marked_left_out_of_the_graph_and_deleted_unseen(page, visit, memory):
    memory.add("veiled", "a", said(f"I met Priya in Sintra. My address is 41 Heron Quay. 😀 Use {TOKEN} to deploy."))
    memory.add("veiled", "b", said("Please forget my address."))
    memory.wait("veiled")
    visit("sessions", "veiled", session="a")
    expect(page.locator(".unseen")).to_have_text("My address is 41 Heron Quay.")
    expect(page.locator(".secret")).to_have_text(TOKEN)
    visit("graph", "veiled", entity="priya")
    expect(page.locator(".names")).to_contain_text("Sintra")
    expect(page.locator("main")).not_to_contain_text(re.compile(f"Heron|{TOKEN[4:]}", re.I))

    visit("memories", "veiled", tab="hidden")
    act(page, "hidden memory", "Delete")
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("hidden memory")).to_have_count(0)
    (request,) = memory.memories.hidden("veiled")
    assert request.memories == [] and "Heron" not in prompt(memory, "veiled", "What is my address?")


def test_a_stale_tab_cannot_overwrite_a_message_unawares(page, visit, memory):
    memory.add("twice", "s", said("First text."))
    visit("sessions", "twice", session="s")
    page.mouse.move(0, 0)
    edit = page.get_by_role("button", name="Edit")
    assert edit.evaluate("button => button.checkVisibility({opacityProperty: true})")
    edit.click()
    page.get_by_label("Text").fill("From this tab.")
    memory.edit_message("twice", "s", "m1", "From the other tab.")
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("From the other tab.*changed since you opened it"))
    assert memory.message("twice", "s", "m1").content == "From the other tab."
    press(page, "Save")
    expect(page.locator(".message .text")).to_have_text("From this tab.")


def test_a_stale_tab_cannot_revive_a_deleted_sessions_words(page, visit, memory):
    memory.add("stale", "then", said("I live in Quimper.", created_at="2025-01-06T09:00:00Z"))
    memory.add("stale", "now", said("I live in Ghent now.", created_at="2025-06-06T09:00:00Z"))
    memory.wait("stale")
    visit("memories", "stale", tab="past")
    act(page, "Quimper", "Bring back")
    memory.delete_session("stale", "then")
    press(page, "Bring back")
    expect(page.get_by_role("alert")).to_have_text("This memory is not there. It may have been deleted.")
    press(page, "Cancel")
    expect(page.get_by_text("None so far")).to_be_visible()
    assert "Quimper" not in memory.export_user("stale").model_dump_json()


def test_a_memory_is_written_edited_and_deleted(page, visit, memory):
    visit("memories", "writer")
    press(page, "New memory")
    page.get_by_label("Key", exact=True).fill(MARKUP)
    page.locator("dialog textarea").fill("{不是")
    page.get_by_label("The value is JSON").check()
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("The value is not JSON")
    page.get_by_label("The value is JSON").uncheck()
    press(page, "Save")
    expect(page.locator(".memory .text")).to_have_text("{不是")
    press(page, "New memory")
    page.get_by_label("Key", exact=True).fill(MARKUP)
    page.locator("dialog textarea").fill("Another")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("This key has a value already")
    press(page, "Cancel")
    press(page, "Correct")
    page.locator("dialog textarea").fill("花生过敏")
    press(page, "Save")
    expect(page.locator(".memory .text")).to_have_text("花生过敏")
    assert [each.value for each in memory.memories.history("writer", MARKUP)] == ["{不是", "花生过敏"]
    press(page, "Delete")
    press(page, "Delete")
    expect(page.get_by_text("No memories yet")).to_be_visible()
    with pytest.raises(NotFoundError):
        memory.memories.recall("writer", MARKUP)


def test_a_save_is_told_of_a_change_made_elsewhere(page, visit, memory):
    memory.memories.remember("rival", "city", "Oslo")
    visit("memories", "rival")
    press(page, "Correct")
    page.locator("dialog textarea").fill("Porto")
    memory.memories.remember("rival", "city", "Bergen")
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("Bergen.*changed since you opened it"))
    assert memory.memories.recall("rival", "city").value == "Bergen"
    press(page, "Save")
    expect(page.locator(".memory .text")).to_have_text("Porto")


def bring_back(page, words):
    page.locator(".memory", has_text=words).get_by_role("button", name="Bring back").click()
    page.get_by_role("dialog").get_by_role("button", name="Bring back").click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_memory_shows_what_ended_it_and_is_brought_back(page, visit, memory):
    memory.add("nomad", "then", said("I live in Tartu.", created_at="2025-01-06T09:00:00Z"))
    memory.add("nomad", "now", said("I live in Ghent now.", created_at="2025-06-06T09:00:00Z"))
    for locker in (41, 52):
        memory.memories.remember("nomad", "locker", locker)
    memory.wait("nomad")
    visit("sessions", "nomad", q="Tartu")
    page.locator(".passage", has_text="Retired").get_by_role("link", name="Memory").click()
    expect(page.locator("[data-focus] .cause")).to_have_text(re.compile("Retired by .*said in .*I live in Ghent now."))
    bring_back(page, "Tartu")
    expect(page.locator(".cause")).to_have_text(["Replaced by52"])
    bring_back(page, "41")
    memory.wait("nomad")
    assert {each.value for each in memory.memories.list("nomad").items} >= {"I live in Tartu.", 41}


def test_what_was_forgotten_on_request_says_so_and_is_brought_back(page, visit, memory):
    memory.add("shy", "a", said("My address is 41 Heron Quay, Leith."))
    memory.add("shy", "b", said("Please forget my address."))
    memory.wait("shy")
    visit("context", "shy", input="What did I say my address is?", tab="missing", expected="Heron Quay")
    expect(page.locator(".verdict .badge").last).to_have_text("Hidden on request")
    visit("memories", "shy", tab="hidden")
    expect(page.locator(".memory").first).to_have_text(re.compile("Please forget my address.*Heron Quay"))
    bring_back(page, "Heron Quay")
    expect(page.get_by_text("None so far")).to_be_visible()
    assert "Heron Quay" in memory.search("shy", "Heron Quay").results[0].text


@pytest.mark.parametrize("what", ["message", "session"])
def test_deleted_words_are_on_no_screen_though_their_memory_was_pinned_and_edited(page, visit, memory, what):
    user = f"leaver-{what}"
    memory.add(user, "s", said("I live in Quimper."))
    memory.wait(user)
    visit("memories", user)
    press(page, "Correct")
    page.locator("dialog textarea").fill("I live in old Quimper.")
    page.get_by_label("Pinned").check()
    press(page, "Save")
    expect(page.locator(".memory")).to_contain_text("old Quimper")
    page.get_by_role("link", name="said in").click()
    page.locator(".heading" if what == "session" else ".message").get_by_role("button", name="Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.locator("#toast")).to_contain_text(f"The {what} is deleted")
    screens = [("memories", {}), ("sessions", {}), ("graph", {}), ("context", {"input": "Where?", "tab": "prompt"})]
    for view, params in screens:
        visit(view, user, **params)
        expect(page.locator("main")).not_to_contain_text("Quimper")
    visit("sessions", user, q="Quimper")
    expect(page.locator(".absent")).to_contain_text("is nowhere")


def test_pinning_changes_nothing_else_and_only_what_was_seen(page, visit, memory):
    write = {"kind": "account", "ttl_seconds": 3600, "agent_id": "coder"}
    memory.memories.remember("pinner", "k", "stale", **write)
    visit("memories", "pinner", agent="coder")
    before = memory.memories.remember("pinner", "k", {"id": 2**63 + 1, "ratio": 1.0}, **write)
    press(page, "Pin")
    expect(page.locator("#toast")).to_contain_text("This memory has changed")
    expect(page.locator(".memory")).to_contain_text("ratio")
    press(page, "Pin")
    expect(page.get_by_role("button", name="Unpin")).to_be_visible()
    after = memory.memories.recall("pinner", "k", agent_id="coder")
    assert (after.pinned, json.dumps(after.value)) == (True, json.dumps(before.value))
    assert (after.kind, after.agent_id) == ("account", "coder")
    assert abs((after.expires_at - before.expires_at).total_seconds()) < 60


def test_a_distilled_memory_leads_to_its_source_also_once_it_is_pinned(page, visit, memory):
    memory.add("distilled", "s", said("Hello.", "I am allergic to peanuts."))
    memory.wait("distilled")
    visit("memories", "distilled")
    press(page, "Pin")
    expect(page.get_by_role("button", name="Unpin")).to_be_visible()
    press(page, "History")
    sources = page.locator(".timeline").get_by_role("link")
    expect(sources).to_have_count(2)  # the pinned version keeps the source
    sources.first.click()
    expect(page.locator(".message[aria-current] .text")).to_have_text("I am allergic to peanuts.")
