"""Installs the hooks and the MCP server in a coding agent's settings."""

import copy
import json
import os
import re
import shlex
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
from tomlkit.exceptions import TOMLKitError

from longthread.coding.folder import Folder
from longthread.coding.hook import COLD_FACTOR, WAIT_SECONDS
from longthread.errors import ConfigurationError, InvalidInputError
from longthread.records.base import check_id

_OURS = re.compile(r"(?:^|[\s/])longthread['\"]? hook\b")
_SERVER = "longthread"
AGENTS = ("claude-code", "codex")

_Settings = dict[str, Any]


class Change(NamedTuple):
    file: Path
    before: str
    after: str

    def write(self) -> None:
        file = self.file.resolve()  # A link into someone's dotfiles stays a link.
        draft = file.with_name(f"{file.name}.longthread")
        file.parent.mkdir(parents=True, exist_ok=True)
        draft.touch(mode=0o600)
        draft.write_bytes(self.after.encode(errors="backslashreplace"))
        draft.chmod(file.stat().st_mode if file.exists() else 0o600)
        draft.replace(file)


def hooks_of(command: str) -> dict[str, list[_Settings]]:
    """The agent's limit is a little beyond the hook's own. It allows the end of a session a second or so."""
    limits = {event: int(seconds * COLD_FACTOR + 5) for event, seconds in WAIT_SECONDS.items()} | {"SessionEnd": 1}
    return {event: [{"hooks": [{"type": "command", "command": command, "timeout": limits[event]}]}] for event in limits}


def changes_for(agent: str, folder: Folder | None) -> list[Change]:
    """Return the changes that install the hooks for `folder`, or with None remove them. Nothing is written."""
    hooks: dict[str, list[_Settings]] = {}
    server: _Settings | None = None
    if folder:
        # `uv tool` and pipx keep this path across upgrades. -P keeps the agent's repository out of the module path.
        program, flags = [sys.executable, "-P", "-m", "longthread"], _flags(folder)
        hooks = hooks_of(shlex.join([*program, "hook", *flags]))
        server = {"command": program[0], "args": [*program[1:], "mcp", "--here", *flags]}
    if agent == "codex" and server:  # Codex passes an MCP server no other variables than those named.
        ours = (name for name in os.environ if name.startswith("LONGTHREAD_"))
        server["env_vars"] = sorted({"LONGTHREAD_API_KEY", *ours})
    hooks_file, servers_file = _settings_files(agent)
    return [
        _change(hooks_file, partial(_set_hooks, hooks)),
        _change(servers_file, partial(_set_server, "mcp_servers" if agent == "codex" else "mcpServers", server)),
    ]


def installed(agent: str) -> dict[str, list[str]]:
    """Return the words of our hook's command for each event that has one."""
    found: dict[str, list[str]] = {}

    def read(settings: _Settings) -> None:
        if any(on for name, on in settings.get("enabledPlugins", {}).items() if name.startswith(f"{_SERVER}@")):
            words = [_SERVER, "hook", "--user", os.environ.get("LONGTHREAD_USER") or "me"]
            found.update(dict.fromkeys(WAIT_SECONDS, words))
        for event, groups in settings.get("hooks", {}).items():
            commands = (each.get("command", "") for group in groups for each in group.get("hooks", []))
            found.update((event, shlex.split(command)) for command in commands if _OURS.search(command))

    _change(_settings_files(agent)[0], read)
    return found


def transcripts(agent: str) -> list[Path]:
    """Return the agent's earlier sessions, oldest first. Subagents' own are left out, as the hooks leave them out."""
    found = _settings_files(agent)[0].parent.glob("sessions/**/*.jsonl" if agent == "codex" else "projects/*/*.jsonl")
    own = (each for each in found if each.is_file() and not each.name.startswith("agent-"))
    return sorted(own, key=os.path.getmtime)


def _settings_files(agent: str) -> tuple[Path, Path]:
    """Return the file of the agent's hooks, and that of its MCP servers."""
    if agent == "codex":
        home = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
        return home / "hooks.json", home / "config.toml"
    home = Path(own := os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    return home / "settings.json", (home if isinstance(own, str) else home.parent) / ".claude.json"


def _flags(folder: Folder) -> list[str]:
    folder.check()
    if any((each / "CACHEDIR.TAG").exists() for each in Path(sys.prefix).parents):
        raise ConfigurationError(f"{sys.prefix} is in a cache, so the hooks would not last. Use `uv tool install`.")
    if folder.url and not folder.url.startswith(("http://", "https://")):
        raise InvalidInputError("--url: must start with http:// or https://")
    if check_id(folder.user, "--user").startswith("-"):
        raise InvalidInputError("--user: must not start with a dash")
    place = ["--url", folder.url] if folder.url else ["--data-dir", str(folder.data_dir)]
    return ["--user", folder.user, *place, *([] if folder.tenant is None else [f"--tenant={folder.tenant}"])]


def _change(file: Path, edit: Callable[[Any], None]) -> Change:
    is_toml = file.suffix == ".toml"
    try:
        before = file.read_bytes().decode("utf-8-sig") if file.exists() else ""
        settings = tomlkit.parse(before) if is_toml else json.loads(before.strip() or "{}")
        original = copy.deepcopy(settings)
        edit(settings)
    except (OSError, ValueError, TOMLKitError) as error:
        raise ConfigurationError(f"{file} cannot be read, so nothing was changed: {error}") from None
    except (AttributeError, TypeError):
        raise ConfigurationError(f"{file} is not laid out as the agent's settings are. Nothing was changed.") from None
    if settings == original:
        return Change(file, before, before)
    indent = found[1] if (found := re.search(r"\n([ \t]+)", before)) else 2
    after = tomlkit.dumps(settings) if is_toml else json.dumps(settings, indent=indent, ensure_ascii=False) + "\n"
    return Change(file, before, after)


def _set_hooks(ours: dict[str, list[_Settings]], settings: _Settings) -> None:
    """An entry that is right keeps its place, by which Codex remembers that it is trusted."""
    had_any, hooks = bool(settings.get("hooks")), settings.setdefault("hooks", {})
    for event in dict.fromkeys([*hooks, *ours]):
        wanted, kept = ours.get(event, []), []
        for group in hooks.get(event, []):
            others = [each for each in group.get("hooks", []) if not _OURS.search(each.get("command", ""))]
            if others == group.get("hooks", []) or (group in wanted and group not in kept):
                kept.append(group)
            elif others:
                kept.append(group | {"hooks": others})
        kept += [group for group in wanted if group not in kept]
        if kept:
            hooks[event] = kept
        elif hooks[event]:
            del hooks[event]
    if not hooks and (had_any or not ours):
        del settings["hooks"]


def _set_server(key: str, server: _Settings | None, settings: _Settings) -> None:
    """What the user has added to the entry, such as variables, is kept."""
    if server:
        if key not in settings:
            settings[key] = tomlkit.table(is_super_table=True) if isinstance(settings, tomlkit.TOMLDocument) else {}
        if "command" not in (entry := settings[key].get(_SERVER, {})):
            settings[key][_SERVER] = server
        else:
            entry.update(server)
    elif _SERVER in settings.get(key, ()):
        del settings[key][_SERVER]
        if not settings[key]:
            del settings[key]
