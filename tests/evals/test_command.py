"""`longthread eval` on the real pipeline. The embedder and the LLM are fakes, to keep it quick."""

import json
import re
from pathlib import Path
from typing import get_args
from xml.etree import ElementTree

import pytest

from longthread.cli.main import main
from longthread.evals import runner
from longthread.records.context import Stage
from tests.fakes import FakeEmbedder, FakeLlm

HOSTILE = "<script>[bold]\u202ex</script>"
SAID = {
    0: "My bicycle is locked up in bay number seventeen behind the library.",
    9: "我把护照放在厨房最上面的抽屉里了。",
    30: "We pay the gardener forty euros for each visit to the orchard.",
    118: "Scrap what I said, make that fifty five from now on.",
}
QUESTIONS = [
    {"question": "Where is my bicycle locked?", "evidence": [0], "answer": "bay 17", "category": HOSTILE},
    {"question": "我的护照在哪个抽屉？", "evidence": [9], "answer": "厨房"},
    {"question": "What do we pay the gardener?", "evidence": [118], "outdated": [30], "category": "update"},
]


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def embedder(monkeypatch, cache, tmp_path):
    fake = FakeEmbedder()
    monkeypatch.setattr(runner, "LocalEmbedder", lambda *_: fake)
    monkeypatch.setenv("LONGTHREAD_CACHE_DIR", str(cache))
    monkeypatch.setenv("LONGTHREAD_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.chdir(tmp_path)
    write("mine.jsonl", [*messages(), *QUESTIONS])
    return fake


def messages():
    for at in range(120):
        yield {
            "id": at,
            "session": f"s{at // 20}",
            "role": ("user", "assistant")[at % 2],
            "content": SAID.get(
                at, f"Filler remark {at} concerning topic {at * 7} and nothing much besides {at * 13}."
            ),
            "created_at": f"2024-{1 + at // 20:02}-10T09:{at % 20:02}:00Z",
        }


def write(name, rows):
    Path(name).write_text("\n".join(map(json.dumps, rows)))


@pytest.fixture
def report(capsys):
    def run(*arguments, path="mine.jsonl", budgets="200", status=0):
        assert main(["eval", path, "--json", "--budgets", budgets, *arguments]) == status
        return json.loads(capsys.readouterr().out)

    return run


def summary(run, method="longthread", budget=200):
    return next(one for one in run["summaries"] if (one["method"], one["budget"]) == (method, budget))


def test_recall_beside_the_baselines(report):
    run = report(budgets="200,8000")
    assert {one["method"] for one in run["summaries"]} == {"longthread", "recent", "bm25", "dense", "hybrid"}
    assert all(trial["tokens"] <= trial["budget"] for trial in run["trials"])
    product, recent, bm25 = (summary(run, method) for method in ("longthread", "recent", "bm25"))
    assert product["by_category"][HOSTILE]["recall"]["mean"] == product["by_category"]["general"]["recall"]["mean"] == 1
    assert product["recall"]["mean"] + sum(product["lost_to"].values()) == pytest.approx(1)
    assert (recent["recall"]["mean"], recent["outdated_alone"]["mean"]) == (pytest.approx(1 / 3), 0)
    assert (bm25["recall"]["mean"], bm25["outdated_alone"]["mean"]) == (pytest.approx(2 / 3), 1)
    assert {band: part["recall"]["mean"] for band, part in recent["by_age"].items()} == {"<1 week": 1, "3-6 months": 0}
    assert recent["mean_tokens"] > 170
    assert summary(run, "hybrid", 8000)["complete"]["mean"] == 1
    assert product["accuracy"] is None


def test_in_session_brings_the_recent_window(report):
    run = report("--in-session", "--without", ",".join(get_args(Stage)), budgets="1000")
    assert summary(run, budget=1000)["by_category"]["update"]["recall"]["mean"] == 1


def test_a_miss_names_its_cause(report):
    run = report("--without", ",".join(get_args(Stage)), "--baselines", "none")
    assert [[(miss["message_id"], miss["cause"]) for miss in trial["misses"]] for trial in run["trials"]] == [
        [(label, "never_a_candidate")] for label in ("0", "9", "118")
    ]


def test_ablation_runs_once_without_each_stage(report):
    run = report("--ablate", "--without", "dense", "--baselines", "none", "--html", "report.html")
    others = [f"without {stage}" for stage in get_args(Stage) if stage != "dense"]
    assert [one["method"] for one in run["summaries"]] == ["longthread", *others]
    assert summary(run, "without keyword")["against_product"]["mean"] < -0.5
    assert "Ablation by question type" in Path("report.html").read_text()


def test_indexes_are_cached_by_content_and_kept_out_of_the_users_stores(report, embedder, llm, monkeypatch, tmp_path):
    monkeypatch.setenv("LONGTHREAD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("LONGTHREAD_DATABASE_URL", f"sqlite:///{tmp_path}/live.sqlite3")
    monkeypatch.setenv("LONGTHREAD_QDRANT_URL", llm.url)  # a server that is no Qdrant
    report("--baselines", "none")
    embedded, (index,) = len(embedder.seen), tmp_path.glob("cache/eval/indexes/*/")
    (index / "marker").touch()
    report()
    assert (len(embedder.seen), (index / "marker").exists()) == (embedded, True)
    report("--fresh")
    assert (len(embedder.seen), (index / "marker").exists()) == (embedded, False)
    write("mine.jsonl", [*messages(), {"role": "user", "content": "One more."}, *QUESTIONS])
    report()
    assert len(list(tmp_path.glob("cache/eval/indexes/*/"))) == 2
    assert {path.name for path in tmp_path.iterdir()} == {"cache", "mine.jsonl"}


def test_reports_keep_the_users_text_as_text(capsys):
    assert main(["eval", "mine.jsonl", "--budgets", "200,400", "--html", "r.html", "--svg", "r.svg"]) == 0
    shown, page = capsys.readouterr().out, Path("r.html").read_text()
    assert "<script>[bold]\ufffdx</script>" in shown and "Evidence recall at 400 tokens" in shown
    assert "&lt;script&gt;" in page and not re.search(r"<script|src=|href=|url\(", page)
    assert page.count("<svg") == 3
    assert len(ElementTree.parse("r.svg").findall("{*}circle")) == 5 * 2


def test_comparison_sets_the_exit_status(report):
    report("--output", "good.json")
    assert report("--compare", "good.json")["comparison"]["changes"][0]["difference"]["mean"] == 0
    worse = report("--without", "keyword,dense", "--compare", "good.json", "--output", "bad.json", status=3)
    assert worse["comparison"]["changes"][0]["worse"] >= 2
    report("--compare", "good.json", path="bad.json", status=3)
    report("--compare", "good.json", "--tolerance", "1", path="bad.json")
    report("--compare", "bad.json", path="good.json")
    report("--at-least", "0.5", path="bad.json", status=3)
    report("--at-least", "0.5", path="good.json")


def test_a_run_that_cannot_be_compared_is_still_saved(report):
    report("--output", "old.json")
    report("--compare", "old.json", "--output", "new.json", budgets="300", status=1)
    assert json.loads(Path("new.json").read_text())["setup"]["budgets"] == [300]


def test_planting_in_a_chat_file(report):
    chat = [{key: message[key] for key in ("role", "content", "created_at")} for message in messages()]
    Path("chat.json").write_text(json.dumps({"messages": chat}))
    run = report("--plant", "--language", "both", "--questions", "12", path="chat.json", budgets="8000")
    assert len(run["questions"]) == 12
    assert summary(run, "recent", 8000)["recall"]["mean"] == 1
    assert summary(run, budget=8000)["recall"]["mean"] > 0.3


def test_planting_in_a_history_with_tool_calls_and_a_bad_record(capsys):
    call = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    exchange = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c", "content": "ok"}]
    write("agent.jsonl", [row for at in range(8) for row in ({"role": "user", "content": f"Step {at}"}, *exchange)])
    Path("agent.jsonl").write_text(Path("agent.jsonl").read_text() + "\n{broken\n")
    assert main(["eval", "agent.jsonl", "--plant", "--questions", "3", "--in-session", "--budgets", "32000"]) == 0
    assert "agent.jsonl: line 25" in capsys.readouterr().err


def answer_or_grade(request):
    """Knows the bicycle's place if the context does, and refuses any other question."""
    last = request["messages"][-1]["content"]
    if last.startswith("{"):
        return "**Correct**" if json.loads(last)["answer"] == json.loads(last)["reference"] else "INCORRECT."
    if "bicycle" not in last:
        return 400
    return "bay 17" if "seventeen" in str(request) else "no idea"


@pytest.fixture
def llm(monkeypatch):
    with FakeLlm(answer_or_grade) as fake:
        monkeypatch.setenv("LONGTHREAD_LLM_BASE_URL", fake.url)
        monkeypatch.setenv("LONGTHREAD_LLM_MODEL", "fake")
        yield fake


@pytest.mark.parametrize(("options", "accuracy"), [((), 1), (("--without", "keyword,dense"), 0)])
def test_answers_are_graded_apart_from_recall(report, llm, options, accuracy):
    run = report("--answer", *options)
    assert (summary(run)["accuracy"]["mean"], summary(run)["accuracy"]["n"]) == (accuracy, 1)
    assert "status 400" in str(run["notices"]) and "no reference answer" in str(run["notices"])
    assert len(llm.requests) == 3


def test_a_configured_llm_is_used_only_on_request(report, llm):
    assert report("--fresh")["llm_model"] is None
    assert not llm.requests
    assert report("--pipeline-llm")["llm_model"] == "fake"
    assert llm.requests


def test_a_model_that_is_down_ends_the_run(embedder, capsys):
    embedder.go_down()
    write("new.jsonl", [{"id": 0, "role": "user", "content": "Never embedded before."}, QUESTIONS[0]])
    assert main(["eval", "new.jsonl"]) == 1
    assert "The fake embedder is down" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.json"], "no such file"),
        (["mine.jsonl", "--without", "magic"], "Choose from keyword"),
        (["mine.jsonl", "--baselines", "magic"], "Choose from recent"),
        (["mine.jsonl", "--budgets", "5"], "Raise --budgets"),
        (["mine.jsonl", "--answer"], "LONGTHREAD_LLM_BASE_URL"),
        (["mine.jsonl", "--html", "absent/report.html"], "cannot be written"),
        (["mine.jsonl", "--output", "mine.jsonl"], "would be overwritten"),
        (["mine.jsonl", "--compare", "mine.jsonl"], "not a run saved"),
        (["unlabelled.jsonl"], "add --plant"),
    ],
)
def test_a_mistake_gets_one_clear_line(capsys, arguments, cause):
    write("unlabelled.jsonl", messages())
    assert main(["eval", *arguments]) == 1
    assert cause in capsys.readouterr().err
