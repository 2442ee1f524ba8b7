"""Deduplication, merging and nicknames, which need no real model."""


def say(lt, session, *texts, **fields):
    lt.add("u", session, [{"role": "user", "content": text, **fields} for text in texts])


def test_a_value_that_was_set_back_reads_as_current(lt):
    for month, port in ((1, 5432), (2, 5433), (3, 5432)):
        say(lt, str(month), f"The database listens on port {port}.", created_at=f"2025-0{month}-01T10:00:00Z")
    context = lt.context("u", "Which port does the database listen on?", trace=True)
    assert [(each.created_at.month, each.text[-5:-1]) for each in context.passages] == [(2, "5433"), (3, "5432")]
    assert [each.session_id for each in context.trace.candidates if each.outcome == "duplicate"] == ["1"]


def test_what_the_window_shows_is_not_recalled_again(lt):
    say(lt, "s", "The ferry leaves at nine.")
    context = lt.context("u", "When does the ferry leave?", session_id="s", trace=True)
    assert [each.outcome for each in context.trace.candidates] == ["in_window"]
    assert str(context.messages).count("ferry leaves") == 1


def test_adjacent_chunks_merge_into_the_message_word_for_word(lt):
    text = " ".join(f"Ferry number {n} leaves from pier {n * 7}." for n in range(90))
    say(lt, "s", text, name="Ana", created_at="2025-03-02T23:30:00-05:00")
    context = lt.context("u", "Which pier does the ferry leave from?")
    assert [(each.text, each.start, each.end) for each in context.passages] == [(text, 0, len(text))]
    assert f"[2025-03-02 Sun s]\nAna: {text}\n" in context.messages[-2]["content"]


def test_thanks_recalls_nothing_but_can_be_searched_for(lt):
    say(lt, "s", "Thanks to the ferry we were on time.")
    assert lt.context("u", "thanks!").sections["recall"] == 0
    assert len(lt.search("u", "thanks").results) == 1


def test_a_speaker_is_known_by_what_they_are_called(lt):
    lines = [
        ("ek92", "I dyed my hair."),
        ("Tom", "Hey Kate, nice!"),
        ("ek92", "Glad you like it."),
        ("Tom", "Bye Kate!"),
    ]
    lt.add("u", "s", [{"role": "user", "name": name, "content": text} for name, text in lines])
    lt.wait("u")
    assert lt.context("u", "When did Kate dye her hair?", trace=True).trace.rewrite.speakers == ["ek92"]


def test_an_alias_leads_to_the_other_name(lt):
    say(lt, "one", "My brother Robert, everyone calls him Bobby, is a pilot.")
    say(lt, "two", "Bobby bought a canoe.", id="canoe")
    lt.wait("u")
    found = lt.context("u", "What does Robert own?", trace=True).trace.candidates
    assert "graph" in next(each for each in found if each.message_id == "canoe").found_by


def test_the_deepest_search_works_on_a_long_history(lt):
    say(lt, "s", *(f"Ferry number {n} is late." for n in range(900)))
    lt.wait("u")
    assert len(lt.context("u", "List all the late ferries.", budget=200_000, effort="thorough").passages) == 900
