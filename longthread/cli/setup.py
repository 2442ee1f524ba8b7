"""`longthread setup`: puts the hooks and the MCP server into a coding agent's settings, or takes them out."""

import argparse
import copy
import difflib
import json
import os
import re
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from longthread.cli.hook import COLD_FACTOR, WAIT_SECONDS
from longthread.cli.terminal import show
from longthread.coding.folder import data_folder
from longthread.errors import ConfigurationError, InvalidInputError
from longthread.records.base import check_id

_OURS = re.compile(r"(?:^|[\s/])longthread['\"]? hook\b")
_SERVER = "longthread"
_NEXT_STEP = {
    "claude-code": "Start a new Claude Code session.",
    "codex": "Start Codex, and trust the new hooks with /hooks. It skips them until you do.",
}

_Settings = dict[str, Any]


@dataclass(frozen=True)
class _Change:
    file: Path
    before: str
    after: str


def hooks_of(command: str) -> dict[str, list[_Settings]]:
    """The agent's limit is a little beyond the hook's own. It allows the end of a session a second or so."""
    limits = {event: int(seconds * COLD_FACTOR + 5) for event, seconds in WAIT_SECONDS.items()} | {"SessionEnd": 1}
    return {event: [{"hooks": [{"type": "command", "command": command, "timeout": limits[event]}]}] for event in limits}


def run(args: argparse.Namespace) -> int:
    """Reads all files before it writes any, so that one it cannot read leaves the others as they were."""
    flags = _flags(args)
    # -P keeps the repository that the agent works in out of the module path.
    program = [sys.executable, "-P", "-m", "longthread"]
    hooks = {} if args.remove else hooks_of(shlex.join([*program, "hook", *flags]))
    server = None if args.remove else {"command": program[0], "args": [*program[1:], "mcp", "--here", *flags]}
    if args.agent == "codex":
        home = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
        hooks_file, servers_file, servers_key = home / "hooks.json", home / "config.toml", "mcp_servers"
        if server:  # Codex passes an MCP server no other variables than those named
            server["env_vars"] = sorted({"LONGTHREAD_API_KEY", *filter(_is_setting, os.environ)})
    else:
        home = Path(own := os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
        beside = home if isinstance(own, str) else home.parent
        hooks_file, servers_file, servers_key = home / "settings.json", beside / ".claude.json", "mcpServers"
    changes = [
        _change(hooks_file, partial(_set_hooks, hooks)),
        _change(servers_file, partial(_set_server, servers_key, server)),
    ]
    for change in changes:
        _apply(change, dry_run=args.dry_run)
    if args.dry_run:
        show("Dry run: nothing was written.")
    elif args.remove:
        for address in data_folder(args.data_dir).glob("hooks/*/*.socket"):
            address.unlink(missing_ok=True)  # upon which its resident ends
        show("What was stored is kept.")
    else:
        show(f"Sessions are stored for the user {args.user!r} at {flags[3]}. {_NEXT_STEP[args.agent]}")
    return 0


def _is_setting(variable: str) -> bool:
    return variable.startswith("LONGTHREAD_")


def _flags(args: argparse.Namespace) -> list[str]:
    if args.url and args.tenant is not None:
        raise InvalidInputError("--tenant cannot go with --url: there, the key in LONGTHREAD_API_KEY names the tenant")
    if args.url and not args.url.startswith(("http://", "https://")):
        raise InvalidInputError("--url: must start with http:// or https://")
    if check_id(args.user, "--user").startswith("-"):
        raise InvalidInputError("--user: must not start with a dash")
    place = ["--url", args.url] if args.url else ["--data-dir", str(data_folder(args.data_dir))]
    return ["--user", args.user, *place, *([] if args.tenant is None else [f"--tenant={args.tenant}"])]


def _change(file: Path, edit: Callable[[Any], None]) -> _Change:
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
        return _Change(file, before, before)
    indent = found[1] if (found := re.search(r"\n([ \t]+)", before)) else 2
    after = tomlkit.dumps(settings) if is_toml else json.dumps(settings, indent=indent, ensure_ascii=False) + "\n"
    return _Change(file, before, after)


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
    """Keeps what the user has added to the entry, such as variables."""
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


def _apply(change: _Change, *, dry_run: bool) -> None:
    if change.after == change.before:
        show(f"Unchanged: {change.file}")
    elif dry_run:
        before, after, name = change.before.splitlines(), change.after.splitlines(), str(change.file)
        show("\n".join(difflib.unified_diff(before, after, name, name, n=0, lineterm="")))
    else:
        file = change.file.resolve()  # a link into someone's dotfiles stays a link
        draft = file.with_name(f"{file.name}.longthread")
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            draft.touch(mode=0o600)
            draft.write_bytes(change.after.encode(errors="backslashreplace"))
            draft.chmod(file.stat().st_mode if file.exists() else 0o600)
            draft.replace(file)
        except OSError as error:
            raise ConfigurationError(f"Cannot write {change.file}: {error.strerror}.") from None
        show(f"Changed: {change.file}")
