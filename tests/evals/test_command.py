"""`longthread eval` on the real pipeline. The embedder and the LLM are fakes, to keep it quick."""

import json
import re
from pathlib import Path
from typing import get_args
from xml.etree import ElementTree

import pytest

from longthread.cli.main import main
from longthread.models import embedders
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
NEEDS_NOTHING = {"question": "Explain photosynthesis.", "evidence": []}


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def embedder(monkeypatch, cache, tmp_path):
    fake = FakeEmbedder()
    monkeypatch.setattr(embedders, "LocalEmbedder", lambda *_: fake)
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
    assert "without keyword" in Path("report.html").read_text()


def test_only_vectors_are_cached_and_the_users_stores_are_left_alone(report, embedder, llm, monkeypatch, tmp_path):
    monkeypatch.setenv("LONGTHREAD_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("LONGTHREAD_DATABASE_URL", f"sqlite:///{tmp_path}/live.sqlite3")
    monkeypatch.setenv("LONGTHREAD_QDRANT_URL", llm.url)  # a server that is no Qdrant
    report("--baselines", "none")
    embedded = len(embedder.seen)
    report("--baselines", "none")
    assert len(embedder.seen) == embedded
    assert not [file for file in tmp_path.glob("cache/**/*.*") if b"bicycle" in file.read_bytes()]
    assert {path.name for path in tmp_path.iterdir()} == {"cache", "mine.jsonl"}


def test_reports_keep_the_users_text_as_text(capsys):
    assert main(["eval", "mine.jsonl", "--budgets", "200,400", "--html", "r.html", "--svg", "r.svg"]) == 0
    shown, page = capsys.readouterr().out, Path("r.html").read_text()
    assert "<script>[bold]\ufffdx</script>" in shown and "Evidence recall at 400 tokens" in shown
    assert "&lt;script&gt;" in page and not re.search(r"<script|src=|href=|url\(", page)
    assert page.count("<svg") == 1
    assert len(ElementTree.parse("r.svg").findall("{*}circle")) == 5 * 2


def test_comparison_sets_the_exit_status(report):
    report("--output", "good.json")
    assert report("--compare", "good.json")["comparison"][0]["difference"]["mean"] == 0
    worse = report("--without", "keyword,dense", "--compare", "good.json", "--output", "bad.json", status=3)
    assert worse["comparison"][0]["difference"]["mean"] < -0.6
    report("--compare", "good.json", path="bad.json", status=3)
    report("--compare", "good.json", "--tolerance", "1", path="bad.json")
    report("--compare", "bad.json", path="good.json")
    report("--at-least", "0.5", path="bad.json", status=3)
    report("--at-least", "0.5", path="good.json")


def test_a_run_that_cannot_be_compared_is_still_saved(report):
    report("--output", "old.json")
    report("--compare", "old.json", "--output", "new.json", budgets="300", status=1)
    assert json.loads(Path("new.json").read_text())["setup"]["budgets"] == [300]


def test_tokens_stand_beside_recall_and_can_fail_the_run(report, capsys):
    run = report("--output", "run.json")
    spent = [trial["tokens"] for trial in run["trials"] if trial["method"] == "longthread"]
    by_category = summary(run)["by_category"]
    assert [by_category[kind]["mean_tokens"] for kind in (HOSTILE, "general", "update")] == spent
    report("--tokens-at-most", str(sum(spent) // 3 + 1), path="run.json")
    assert main(["eval", "run.json", "--tokens-at-most", str(sum(spent) // 3 - 1)]) == 3
    shown = capsys.readouterr()
    assert f"use {sum(spent) / 3:.1f} on average" in shown.err
    assert re.search(rf"\ngeneral +1 +1\.000 \(.*\) +{spent[1]} ", shown.out)
    (change,) = report("--without", "keyword,dense", "--compare", "run.json", status=3)["comparison"]
    assert change["after"]["mean_tokens"] < change["before"]["mean_tokens"] == sum(spent) / 3


def test_an_input_that_needs_nothing_counts_in_tokens_but_not_in_recall(report):
    write("mine.jsonl", [*messages(), QUESTIONS[0], NEEDS_NOTHING])
    run = report("--without", "dense")
    product, recent = summary(run), summary(run, "recent")
    needed, idle = (trial for trial in run["trials"] if trial["method"] == "longthread")
    assert (idle["recall"], product["recall"]["mean"], product["recall"]["n"]) == (None, 1, 1)
    assert product["mean_tokens"] == (needed["tokens"] + idle["tokens"]) / 2
    assert product["no_evidence"]["mean_tokens"] == idle["tokens"] < 30 < recent["no_evidence"]["mean_tokens"]
    assert [one["no_evidence"]["empty_recall"]["mean"] for one in (product, recent)] == [1, 0]


def test_a_file_may_hold_only_inputs_that_need_nothing(report, capsys):
    write("mine.jsonl", [*messages(), NEEDS_NOTHING])
    assert summary(report("--ablate", "--output", "run.json"))["recall"] is None
    assert main(["eval", "run.json", "--compare", "run.json", "--html", "r.html", "--svg", "r.svg"]) == 0
    assert "Inputs that need nothing" in capsys.readouterr().out
    assert "Inputs that need nothing" in Path("r.html").read_text()
    assert main(["eval", "run.json", "--at-least", "0.5"]) == 3
    assert "no question has evidence" in capsys.readouterr().err


def test_forbidden_text_fails_the_run_and_is_listed(report, capsys):
    # The first is in the input alone, and the second only in what the `recent` baseline takes.
    harmless = {**QUESTIONS[0], "forbidden": ["Where is my", "remark 119"]}
    write("mine.jsonl", [*messages(), harmless])
    run = report("--without", "dense")
    assert [summary(run, method)["forbidden"]["mean"] for method in ("longthread", "recent")] == [0, 1]
    write("mine.jsonl", [*messages(), harmless, {**QUESTIONS[1], "forbidden": ["厨房 最上面", "卧室"]}, QUESTIONS[2]])
    run = report("--without", "dense", "--baselines", "none", "--output", "run.json", status=3)
    assert [trial["forbidden"] for trial in run["trials"]] == [[], ["厨房 最上面"], None]
    assert main(["eval", "run.json"]) == 3
    shown = capsys.readouterr()
    assert "1 of 2 contexts at 200 tokens hold forbidden text" in shown.err
    assert re.search("mine +我的护照在哪个抽屉？ +厨房 最上面 +200", shown.out)


def test_a_question_may_name_its_live_session(report):
    asked = {"question": "Go on.", "evidence": [19]}
    write("mine.jsonl", [*messages(), {**asked, "session": "s0"}, asked])
    run = report("--in-session", "--without", ",".join(get_args(Stage)), "--baselines", "none", budgets="1000")
    assert [trial["recall"] for trial in run["trials"]] == [1, 0]


def test_an_input_sees_only_the_messages_above_it_and_a_question_sees_all(report):
    history, text = list(messages()), "What do we pay the gardener?"
    labels = {"evidence": [], "forbidden": ["forty euros"]}
    question, early = {"question": text, **labels}, {"input": text, **labels}
    live = {"input": "Go on.", "evidence": [29], "session": "s1"}
    write("mine.jsonl", [question, early, *history[:30], early, live, *history[30:32], early, *history[32:]])
    run = report(budgets="8000", status=3)
    for method in ("longthread", "recent", "bm25", "dense", "hybrid"):
        shown = [trial["forbidden"] for trial in run["trials"] if trial["method"] == method]
        assert shown == [[], [], None, ["forty euros"], ["forty euros"]], method
    assert summary(run, budget=8000)["recall"]["mean"] == 1


@pytest.mark.slow
def test_a_remote_embedder_is_used_and_shares_no_cache(report, embedder, monkeypatch, capsys):
    def endpoint(width):
        def reply(request):
            vectors = FakeEmbedder(width=width).embed(request["input"]).tolist()
            return json.dumps({"data": [{"index": at, "embedding": one} for at, one in enumerate(vectors)]}).encode()

        return FakeLlm(reply)

    def history_sent(server):
        monkeypatch.setenv("LONGTHREAD_EMBEDDING_BASE_URL", server.url)
        server.requests.clear()
        run = report()
        assert run["remote_embedding"] and summary(run, "dense")["recall"]["mean"] > 0.5
        return SAID[0] in str(server.requests)

    monkeypatch.setenv("LONGTHREAD_EMBEDDING_MODEL", embedder.name)
    assert not report()["remote_embedding"]
    embedder.go_down()
    with endpoint(200) as first, endpoint(300) as second:
        assert [history_sent(server) for server in (first, second, first)] == [True, True, False]
        first.reply = lambda _: 503
        assert main(["eval", "mine.jsonl", "--baselines", "none"]) == 1
    assert "embeddings endpoint answered with status 503" in capsys.readouterr().err


def test_a_run_saved_without_token_breakdowns_gains_them_and_still_pairs(report, capsys):
    old = Path(__file__).with_name("run_without_token_breakdowns.json")
    assert summary(report(path=str(old)))["by_category"]["update"]["mean_tokens"] == 77
    message = {"id": "m2", "role": "user", "content": "They moved my desk to the ninth floor."}
    write("mine.jsonl", [message, {"question": "Which floor is my desk on?", "evidence": ["m2"]}])
    (change,) = report("--compare", str(old), "--tolerance", "1")["comparison"]
    assert [change["before"][name] for name in ("questions", "mean_tokens")] == [1, 77]
    Path("damaged.json").write_text(json.dumps(json.loads(old.read_text()) | {"questions": []}))
    assert main(["eval", "damaged.json"]) == 1
    assert "trials do not match" in capsys.readouterr().err


def test_planting_in_a_chat_file(report):
    chat = [{key: message[key] for key in ("role", "content", "created_at")} for message in messages()]
    Path("chat.json").write_text(json.dumps({"messages": chat}))
    run = report("--plant", "--language", "both", path="chat.json", budgets="8000")
    assert len(run["questions"]) >= 12
    assert summary(run, "recent", 8000)["recall"]["mean"] == 1
    assert summary(run, budget=8000)["recall"]["mean"] > 0.3


def test_planting_in_a_history_with_tool_calls_and_a_bad_record(capsys):
    call = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    exchange = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c", "content": "ok"}]
    write("agent.jsonl", [row for at in range(8) for row in ({"role": "user", "content": f"Step {at}"}, *exchange)])
    Path("agent.jsonl").write_text(Path("agent.jsonl").read_text() + "\n{broken\n")
    assert main(["eval", "agent.jsonl", "--plant", "--baselines=none", "--in-session", "--budgets", "32000"]) == 0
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
    assert report()["llm_model"] is None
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
