"""mem0's memories, in the real store."""

import gzip
import io
import json
from datetime import UTC, datetime

import pytest

from tests.importer.test_sources import zipped

TEA = {
    "id": "t",
    "memory": "Likes green tea",
    "user_id": "me",
    "run_id": "r1",
    "metadata": {"source": "chat", "tags": ["a"], "none": None, "long": "x" * 600},
    "categories": ["food", "preferences"],
    "created_at": "2025-03-04T01:00:00-08:00",
    "updated_at": None,
}


def take(lt, value, **options):
    return lt.ingest(
        "me", ("a", io.BytesIO(value if isinstance(value, bytes) else json.dumps(value).encode())), **options
    )


def values(lt):
    return sorted(memory.value for memory in lt.memories.list("me").items)


def test_memories_come_with_their_dates_and_metadata_once(lt):
    counted, report = take(lt, {"results": [TEA]}, dry_run=True), take(lt, {"results": [TEA]})
    assert counted.model_copy(update={"dry_run": False}) == report
    assert (report.added, report.memories, report.sessions, report.failed) == (1, 1, 0, 0)
    memory = lt.memories.recall("me", "mem0-t")
    assert (memory.value, memory.valid_from) == ("Likes green tea", datetime(2025, 3, 4, 9, tzinfo=UTC))
    assert memory.metadata == {"source": "chat", "tags": '["a"]', "categories": "food, preferences", "run_id": "r1"}
    assert report.left_out == {"metadata beyond the limits": 1}
    for again in (take(lt, shape) for shape in ([TEA], TEA, {"memories": [TEA]})):
        assert (again.added, again.duplicates) == (0, 1)


def test_a_later_export_updates_a_memory_and_the_earlier_does_not_undo_it(lt):
    for export in (TEA, {**TEA, "memory": "Likes coffee", "updated_at": "2025-06-01T00:00:00Z"}, TEA):
        take(lt, [export])
    history = [(each.value, each.valid_from.month) for each in lt.memories.history("me", "mem0-t")]
    assert history == [("Likes green tea", 3), ("Likes coffee", 6)]


def test_expiry_bad_records_and_a_missing_page(lt):
    days = {"a": "2020-01-01", "b": "2090-01-01", "c": "soon"}
    results = [{**TEA, "id": own, "expiration_date": day} for own, day in days.items()]
    report = take(lt, {"next": "https://example.org/?page=2", "results": [*results, {"id": "d"}]})
    assert (report.added, report.skipped, report.failed) == (1, 1, 2)
    assert abs(lt.memories.recall("me", "mem0-b").expires_at - datetime(2090, 1, 2, tzinfo=UTC)).total_seconds() < 600
    assert "one page of several" in report.notices[0]


@pytest.mark.parametrize(
    ("owners", "options", "taken"),
    [(["me", "bo"], {}, ["me"]), (["al", "bo"], {"human": "Bo"}, ["bo"]), (["al"], {}, ["al"]), (["al", "bo"], {}, [])],
)
def test_the_memories_of_several_users_are_not_mixed(lt, owners, options, taken):
    report = take(lt, [{"id": owner, "memory": owner, "user_id": owner} for owner in owners], **options)
    assert values(lt) == taken
    assert taken or "'al', 'bo'; say whose" in report.failures[0].reason


def test_openmemorys_backup(lt):
    states = ("active", "deleted")
    rows = [{"id": state, "content": state, "state": state, "created_at": TEA["created_at"]} for state in states]
    whole = {"user": {"user_id": "me"}, "memories": [{**row, "user_id": "1", "category_ids": []} for row in rows]}
    lines = "\n".join(json.dumps({**row, "categories": []}) for row in rows).encode()
    report = take(lt, zipped({"memories.json": whole, "memories.jsonl.gz": gzip.compress(lines)}))
    assert (values(lt), report.added, report.duplicates, report.failed) == (["active"], 1, 1, 0)


def test_fields_of_other_types_are_kept(lt):
    report = take(lt, {"results": [{**TEA, "metadata": "odd", "categories": "food"}], "relations": 3})
    assert (report.failed, report.left_out) == (0, {"relation of mem0's graph": 1})
    assert lt.memories.recall("me", "mem0-t").metadata == {"metadata": "odd", "categories": "food", "run_id": "r1"}
