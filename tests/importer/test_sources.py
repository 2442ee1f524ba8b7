"""Folders, archives, streams, broken JSON and the limits."""

import gzip
import io
import json
import os
import tarfile
import zipfile

import pytest

from longthread.errors import InvalidInputError
from longthread.importer import limits
from longthread.importer.run import import_files


def chat(*texts):
    return [{"role": "user", "content": text} for text in texts]


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data if isinstance(data, bytes) else json.dumps(data))
    return packed.getvalue()


def tarred(name, data):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        info = tarfile.TarInfo(name)
        info.size = len(data)
        archive.addfile(info, io.BytesIO(data))
    return packed.getvalue()


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(limits, "MAX_RELAXED_CHARS", 300)
    monkeypatch.setattr(limits, "MAX_RECORD_CHARS", 1000)


PLAIN = json.dumps(chat("hi")).encode()


@pytest.mark.parametrize(
    "packed",
    [gzip.compress(PLAIN), zipped({"in.zip": zipped({"../a.gz": gzip.compress(PLAIN)})}), tarred("a", PLAIN)],
    ids=["gzip", "nested zip", "tar"],  # The bytes hold the time, and every test process must arrive at the same ids.
)
def test_archives_are_known_by_their_bytes(store, packed):
    assert (store.take(packed, "download").failed, store.said) == (0, [("user", "hi")])


def test_an_export_is_read_in_all_its_parts_and_nothing_else(store):
    members = {f"x/conversations-00{n}.json": chat(f"part {n}") for n in (0, 1)}
    members |= {"x/user.json": {"email": "a"}, "x/new.json": {"a": 1}, "x/chat.html": b"<p>", "x/a.png": b"\x89PNG"}
    members |= {"x/file-AbCdEfGhIjKlMnOpQrStUv-upload.json": chat("not mine")}
    report = store.take(zipped(members), "export.zip")
    assert (report.added, report.failed, report.skipped) == (2, 0, 5)


def test_one_bad_file_does_not_stop_a_folder(store, tmp_path):
    files = {
        "a.json": '{"name": "x"}',
        "b.json": PLAIN.decode(),
        "notes.md": "name|text\na|b",
        "sessions-index.json": "{}",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    os.utime(tmp_path / "b.json", (1_600_000_000, 1_600_000_000))
    os.mkfifo(tmp_path / "pipe.json")
    (tmp_path / "loop").symlink_to(tmp_path)
    seen = []
    report = import_files(store, "u", [tmp_path, tmp_path / "missing"], progress=lambda *now: seen.append(now))
    assert (report.added, report.skipped) == (1, 2)
    assert [failure.file for failure in report.failures] == [str(tmp_path / "a.json"), str(tmp_path / "missing")]
    assert (store.times, store.messages[0].time_inferred) == (["2020-09-13T12:26:40+00:00"], True)
    assert seen[-1][1] == seen[-1][2] == sum(map(len, files.values()))


def test_a_pipe_is_read(store):
    reader, writer = os.pipe()
    os.write(writer, zipped({"a.json": PLAIN}))
    os.close(writer)
    with os.fdopen(reader, "rb") as stream:
        assert import_files(store, "u", ("pipe", stream)).added == 1


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ('{"name": "Maya", "role": "admin"}', "unknown shape (its keys: name, role)"),
        ('[{"from": "a", "value": 3}]', "unknown shape"),
        ("Dear diary, today I", "neither JSON nor a table"),
        ("name,age\nMaya,3\n", "neither JSON nor a table"),
        (bytes(range(256)) * 4, "neither JSON nor a table"),
        ("", "no messages"),
        ("[]", "no messages"),
        ('{"messages": []}', "no messages"),
        ("[" * 100_000, "nested more than 64"),
        (zipped({"a.json": PLAIN})[:-30], "damaged or incomplete"),
        (gzip.compress(PLAIN)[:-9], "damaged or incomplete"),
        (zipped({"a.zip": zipped({"b.zip": zipped({"c.zip": zipped({"d": PLAIN})})})}), "nested more than 3"),
        (json.dumps(chat("one", "two"))[:-9], "ends too early"),
        (json.dumps({"messages": chat("one", "two")}, indent=1)[:-2], "ends too early"),
        ("full_context: &a [*a]", "malformed YAML"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_file_is_refused_by_name_with_one_cause(store, data, cause):
    (failure,) = store.take(data, "odd.json").failures
    assert (failure.file.startswith("odd.json"), store.said) == (True, [])
    assert cause in failure.reason


def test_bad_lines_fail_by_number(store):
    good = json.dumps(chat("a\u2028b")[0], ensure_ascii=False)
    lines = ['{"role": "us', good, "", '{"role": "wizard", "content": "x"}', "junk", good, good[:-5]]
    report = store.take("\r\n".join(lines))
    assert store.said == [("user", "a\u2028b")] * 2
    assert [failure.line for failure in report.failures] == [1, 4, 5, 7]


def test_a_short_line_of_junk_is_quoted(store):
    good = json.dumps(chat("a")[0])
    assert "at 'junk'" in store.take(f"{good}\njunk\n{good}\n").failures[0].reason


def test_a_line_cut_inside_a_character_costs_only_itself(store):
    line = json.dumps(chat("你好")[0], ensure_ascii=False).encode()
    assert store.take(line + b"\n" + line[:-3]).failed == 1
    assert store.said == [("user", "你好")]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [('{"messages": oops}', "at 'oops},' (character 68)"), ("[" * 500_000 + "]" * 500_000, "nested more")],
    ids=["malformed", "deep"],
)
def test_broken_json_gives_the_conversations_before_the_fault_and_names_its_place(store, bad, cause):
    one, two = (json.dumps({"messages": chat(text)}) for text in ("one", "two"))
    (failure,) = store.take(f"[\n{one},\n{bad},\n{two}]").failures
    assert (store.said, failure.line, cause in failure.reason) == ([("user", "one")], 3, True)
    assert store.take(f"[{one}, {two}]").added == 1


def test_awkward_text_is_kept_exactly(store):
    text = "a\ud800b \udc00 \x00 <|endoftext|>"
    store.take(json.dumps([{**chat(text)[0], "score": float("nan"), "big": 10**40}]))
    assert store.messages[0].content == text


@pytest.mark.parametrize("wrap", [lambda items: items, lambda items: {"version": 2, "data": items, "next": None}])
def test_a_list_may_be_longer_than_the_record_limit(store, small_limits, wrap):
    texts = [f"message {n}" for n in range(200)]
    assert (store.take(wrap(chat(*texts))).failed, [text for _, text in store.said]) == (0, texts)


def test_a_line_over_the_record_limit_costs_only_itself(store, small_limits):
    report = store.take_lines(chat("x" * 2000, "one", "x" * 2000, "two"))
    assert [text for _, text in store.said] == ["one", "two"]
    assert [(each.line, "limit of 1,000" in each.reason) for each in report.failures] == [(1, True), (3, True)]


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: zipped({"a.json": data})])
def test_a_bomb_is_refused_before_it_is_parsed(store, monkeypatch, pack):
    monkeypatch.setattr(limits, "EXPANSION_ALLOWANCE", 1000)
    (failure,) = store.take(pack(PLAIN + b" " * 3_000_000)).failures
    assert ("expands beyond" in failure.reason, store.said) == (True, [])


@pytest.mark.parametrize("option", [{"timezone": "Mars/Base"}, {"encoding": "hex"}, {"date_order": "x"}, {"typo": 1}])
def test_a_bad_option_is_named(store, option):
    with pytest.raises(InvalidInputError, match=next(iter(option))):
        store.take(PLAIN, **option)
