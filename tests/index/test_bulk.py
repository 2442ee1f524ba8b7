"""A tool's code, data and logs get keywords only. Words get a dense vector too, whoever wrote them."""

import json
import threading

from hypothesis import given, settings
from hypothesis import strategies as st

from longthread.index.vectors import Scope
from tests.looking import assert_index_matches, drain, points, rows
from tests.making import assistant, calls, result, user

LOG = "".join(f"worker_{n}.py:{n}: E{n:03} retry=false\n" for n in range(80))
REPORT = "The importer drops the last row whenever a file does not end in a line break. " * 8
SESSION = [
    user("Why does the import fail?"),
    calls("a", arguments=json.dumps({"command": "pytest --maxfail=9"}), text="I will run the tests first."),
    result("a", LOG, id="log"),
    calls("b", "c"),
    result("b", REPORT),
    result("c", "exit status 3"),
    result("c", "导入程序在文件末尾没有换行时会丢掉最后一行，所以测试失败。" * 20),
    assistant("The last row is dropped."),
]


def test_only_words_and_short_results_are_embedded_and_the_rest_is_found_by_its_keywords(open_quick, embedder):
    lt = open_quick(worker=False)
    lt.add("ana", "s", SESSION)
    drain(lt)
    assert {"I will run the tests first.", REPORT.strip(), "exit status 3"} <= set(embedder.seen)
    assert [word in " ".join(embedder.seen) for word in ("导入程序", "maxfail", "retry")] == [True, False, False]
    assert lt.search("ana", "Where was E057 reported?").results[0].message_id == "log"
    assert "maxfail" in lt.search("ana", "maxfail").results[0].text


def test_the_audit_misses_no_vector_of_bulk_and_repairs_its_keywords(open_quick, caplog):
    lt = open_quick(worker=False)
    lt.add("ana", "s", SESSION)
    drain(lt)
    whole = points(lt)
    open_quick(worker=False)._core.auditor.audit(threading.Event())
    assert "The index" not in caplog.text
    lt._core.index.delete(Scope(1, author="bulk"))
    lt._core.auditor.audit(threading.Event())
    drain(lt)
    assert points(lt) == whole
    assert_index_matches(lt)


@settings(max_examples=12)
@given(st.text("ab (\n", max_size=30), st.lists(st.text("ab{)\n", max_size=1500), min_size=1, max_size=2))
def test_the_chunks_of_a_message_with_calls_lose_none_of_it(open_quick, words, arguments):
    with open_quick(worker=False) as lt:
        lt.delete_user("ana")
        message = calls("a", text=words)
        message["tool_calls"] = [calls(f"c{n}", arguments=each)["tool_calls"][0] for n, each in enumerate(arguments)]
        lt.add("ana", "s", [message])
        drain(lt, ["index"])
        stored = "".join(each.text for each in sorted(rows(lt)["chunks"]))
    assert "".join(stored.split()) == "".join((words + "".join(f"lookup({each})" for each in arguments)).split())
