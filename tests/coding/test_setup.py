import io
import json
import shlex
import tomllib
from pathlib import Path

import pytest

from longthread import Longthread
from longthread.cli.arguments import build_parser
from longthread.cli.main import main
from longthread.coding.folder import log
from longthread.coding.setup import hooks_of
from longthread.errors import UnavailableError
from tests.coding.transcripts import ClaudeCode

ROOT = Path(__file__).parents[2]
THEIRS = {"model": "é", "hooks": {"Stop": [{"matcher": "", "hooks": [{"type": "command", "command": "say done"}]}]}}
FILES = {
    "claude-code": {
        ".claude/settings.json": json.dumps(THEIRS, indent=4, ensure_ascii=False) + "\n",
        ".claude.json": json.dumps({"mcpServers": {"other": {"command": "x"}}, "token": "t"}, indent=2) + "\n",
    },
    "codex": {
        ".codex/hooks.json": json.dumps(THEIRS, indent=2, ensure_ascii=False) + "\n",
        ".codex/config.toml": '# mine\nmodel = "x"  # why\n\n[mcp_servers.other]\ncommand = "x"\n',
    },
}
both = pytest.mark.parametrize("agent", FILES)


def texts(home):
    return {file.relative_to(home).as_posix(): file.read_text() for file in home.rglob("*") if file.is_file()}


def fill(home, files):
    for name, text in files.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_text(text)


def installed(home, agent):
    hooks, servers = ((home / name).read_text() for name in FILES[agent])
    servers = tomllib.loads(servers)["mcp_servers"] if agent == "codex" else json.loads(servers)["mcpServers"]
    return json.loads(hooks)["hooks"], servers


@both
def test_it_keeps_other_settings_runs_twice_and_is_undone(home, agent, capsys):
    fill(home, FILES[agent])
    assert main(["setup", agent, "--dry-run"]) == 0
    assert texts(home) == FILES[agent] and "longthread hook --user me" in capsys.readouterr().out

    assert main(["setup", agent]) == 0
    once = texts(home)
    assert main(["setup", agent]) == 0
    assert texts(home) == once
    assert main(["setup", agent, "--user", "o'hara $(x)", "--url", "http://127.0.0.1:1"]) == 0
    hooks, servers = installed(home, agent)
    theirs, ours = hooks["Stop"]
    assert [theirs] == THEIRS["hooks"]["Stop"] and set(servers) == {"other", "longthread"}
    for words in (shlex.split(ours["hooks"][0]["command"])[4:], servers["longthread"]["args"][3:]):
        args = build_parser().parse_args(words)
        assert (args.user, args.url) == ("o'hara $(x)", "http://127.0.0.1:1")

    assert main(["setup", agent, "--remove"]) == 0
    assert {name: text.strip() for name, text in texts(home).items()} == {n: t.strip() for n, t in FILES[agent].items()}


@both
def test_a_home_without_settings(home, agent):
    assert main(["setup", agent, "--remove"]) == 0
    assert texts(home) == {}
    assert main(["setup", agent]) == 0
    assert {"SessionStart", "UserPromptSubmit", "Stop"} <= installed(home, agent)[0].keys()
    assert {(home / name).stat().st_mode & 0o777 for name in FILES[agent]} == {0o600}


@both
@pytest.mark.parametrize(
    "broken", ["{ // a comment", "[]", '{"hooks": {"Stop": 3}, "mcpServers": 3}', "mcp_servers = 3"]
)
def test_settings_that_cannot_be_read_are_named_and_nothing_changes(home, agent, broken, capsys):
    for name in FILES[agent]:
        fill(home, files := FILES[agent] | {name: broken})
        assert main(["setup", agent]) == 1
        assert name in capsys.readouterr().err and texts(home) == files


def test_the_agents_own_folders_and_links_are_followed(home, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "c"))
    monkeypatch.setenv("CODEX_HOME", str(home / "x"))
    fill(home, {"dotfiles/settings.json": "{}", "c/.claude.json": ""})
    (home / "c/settings.json").symlink_to(home / "dotfiles/settings.json")
    assert [main(["setup", agent]) for agent in FILES] == [0, 0]
    assert all("longthread" in text for text in texts(home).values()) and len(texts(home)) == 5
    assert (home / "c/settings.json").is_symlink()


def test_windows_and_an_installation_in_a_cache_are_refused(home, tmp_path, monkeypatch, capsys):
    (tmp_path / "CACHEDIR.TAG").touch()
    for name, value, cause in (("platform", "win32", "Windows"), ("prefix", str(tmp_path / "env"), "in a cache")):
        with monkeypatch.context() as patch:
            patch.setattr(f"sys.{name}", value)
            assert main(["setup", "codex", "--data-dir", str(home)]) == 1
        assert cause in capsys.readouterr().err and texts(home) == {}


@pytest.mark.parametrize(("flags", "answer"), [([], None), (["--import"], None), ([], ""), ([], "n")])
def test_earlier_sessions_are_offered_under_the_hooks_project_names(
    home, repository, tmp_path, monkeypatch, capsys, flags, answer
):
    (folder := home / ".claude/projects/shop").mkdir(parents=True)
    (tmp_path / "diary").mkdir()
    (tmp_path / "diary/.longthread-ignore").touch()
    for name, cwd in (("work", repository / "src"), ("private", tmp_path / "diary"), ("agent-1", repository)):
        (session := ClaudeCode(folder, name, cwd)).user(f"Tell me about {name}")
        session.flush()
    if answer is not None:
        monkeypatch.setattr("sys.stdin", typed := io.StringIO(f"{answer}\n"))
        typed.isatty = lambda: True
    assert main(["setup", "claude-code", *flags]) == 0
    assert flags or "2 earlier sessions" in capsys.readouterr().out
    with Longthread(worker=False) as memory:
        found = [(each.project, each.title) for each in memory.sessions.list("me").items]
    assert found == [(str(repository), "Tell me about work")] * (bool(flags) or answer == "")


def test_doctor_names_each_fault_with_its_remedy(home, tmp_path, monkeypatch, capsys):
    def faults():
        capsys.readouterr()
        assert main(["doctor"]) == 3
        return capsys.readouterr().out

    def no_daemon(*_):
        raise UnavailableError("The daemon could not start")

    monkeypatch.setattr("longthread.coding.doctor.ask", no_daemon)
    monkeypatch.setenv("LONGTHREAD_CACHE_DIR", str(tmp_path / "empty"))
    assert "`longthread setup claude-code`" in faults()
    with monkeypatch.context() as patch:
        patch.setattr("sys.executable", str(tmp_path / "gone/python"))
        assert main(["setup", "codex", "--data-dir", str(tmp_path / "elsewhere")]) == 0
    log(tmp_path / "elsewhere", "The disk is full")
    shown = faults()
    assert "ok     codex has the hooks" in shown
    for fault in ("gone/python is gone", "`longthread fetch`", "could not start", "No turn has", "The disk is full"):
        assert fault in shown


def test_the_plugin_has_the_same_hooks():
    def read(path):
        return json.loads(path.read_text())

    plugin = ROOT / read(ROOT / ".claude-plugin/marketplace.json")["plugins"][0]["source"]
    assert read(plugin / "hooks/hooks.json")["hooks"] == hooks_of('longthread hook --user "${LONGTHREAD_USER:-me}"')
    project = tomllib.loads((plugin.parent / "pyproject.toml").read_text())["project"]
    assert read(plugin / ".claude-plugin/plugin.json")["version"] == project["version"]
    assert build_parser().parse_args(read(plugin / ".mcp.json")["mcpServers"]["longthread"]["args"]).user
