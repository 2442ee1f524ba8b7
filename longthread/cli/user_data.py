"""The commands on one user's data, in a data folder or on a server."""

import argparse
import json
import re
import sys
from functools import partial
from typing import Any

from longthread.cli.target import open_target
from longthread.cli.terminal import budget_line, show, show_json, show_notices
from longthread.errors import InvalidInputError
from longthread.records.base import Record, every_item
from longthread.records.context import ContextRequest, SearchRequest
from longthread.records.messages import speaker_of, text_of

_MOST_BYTES = 64_000_000
_ALSO_JSON = re.compile(r"true|false|-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?")


def context(args: argparse.Namespace) -> int:
    args.input, args.filters = _text(args.input), {"metadata": _choices(args.metadata)}
    with open_target(args, worker=False) as target:
        context = target.context(args.user, **_given(args, ContextRequest))
        show_notices(context.notices)
        if len(context.messages) == 1 + bool(args.system) and not target.status(args.user).messages:
            show_notices([f"The user {args.user!r} has no messages here."])
    if args.json:
        show_json(context)
        return 0
    for message in context.messages:
        show(f"--- {message['role']}\n{text_of(message)}\n")
    if trace := context.trace:
        show(f"Searched for: {' | '.join(trace.rewrite.queries)}\nRoute: {trace.route.plan}, as {trace.route.reason}")
        for each in trace.candidates:
            source = f"{each.session_id}/{each.message_id}"
            show(f"{each.score:8.2f}  {each.outcome:<14}  {source}  {', '.join(each.found_by)}")
    show(budget_line(context.tokens, context.budget, context.sections))
    return 0


def search(args: argparse.Namespace) -> int:
    args.query, args.metadata = _text(args.query), _choices(args.metadata)
    with open_target(args, worker=False) as target:
        found = target.search(args.user, **_given(args, SearchRequest))
    show_notices(found.notices if found.results else [*found.notices, f"Nothing was found for the user {args.user!r}."])
    if args.json:
        show_json(found)
        return 0
    for each in found.results:
        show(f"{each.created_at:%Y-%m-%d} {each.speaker} ({each.session_id}/{each.message_id})\n{each.text}\n")
    return 0


def sessions(args: argparse.Namespace) -> int:
    with open_target(args, worker=False) as target:
        found = list(every_item(partial(target.sessions.list, args.user, project=args.project)))
    if args.json:
        show_json({"sessions": found, "next_cursor": None})
        return 0
    show_notices([] if found else [f"The user {args.user!r} has no sessions."])
    for each in found:
        latest, title = each.last_message_at or each.created_at, " ".join((each.title or "").split())
        project = f"[{each.project}]  " if each.project else ""
        show(f"{latest:%Y-%m-%d}  {each.messages:>6,} messages  {each.id}  {project}{title}".rstrip())
    return 0


def messages(args: argparse.Namespace) -> int:
    with open_target(args, worker=False) as target:
        found = every_item(partial(target.messages, args.user, args.session))
        if args.json:
            show_json({"messages": list(found), "next_cursor": None})
        for each in found:
            show(f"{each.created_at:%Y-%m-%d %H:%M} {speaker_of(each.body())} ({each.id})\n{text_of(each.body())}\n")
    return 0


def status(args: argparse.Namespace) -> int:
    from longthread.cli.progress import wait_for_indexing  # the commands above need not wait for rich to load

    with open_target(args, worker=args.wait) as target:
        found = wait_for_indexing(target, args.user) if args.wait else target.status(args.user)
    if args.json:
        show_json(found)
    else:
        show(f"{found.messages:,} messages; {found.pending:,} jobs pending, {found.failed:,} failed")
        show_notices([*found.errors, *found.notices])
    return 0


def projects(args: argparse.Namespace) -> int:
    if (args.move is None) != (args.to is None):
        raise InvalidInputError('--move and --to go together. For no project, write --to "".')
    with open_target(args, worker=False) as target:
        if args.move is not None:
            target.sessions.move(args.user, args.move, args.to)
        found = target.sessions.projects(args.user)
    if args.json:
        show_json({"projects": found})
        return 0
    show_notices([] if found else [f"The user {args.user!r} has no projects."])
    for each in found:
        latest = f"{each.last_message_at:%Y-%m-%d}" if each.last_message_at else ""
        show(f"{latest:<10}  {each.sessions:>5,} sessions  {each.memories:>5,} memories  {each.id}")
    return 0


def forget(args: argparse.Namespace) -> int:
    with open_target(args, worker=False) as target:
        gone = target.forget(args.user, args.about, dry_run=args.dry_run)
    show_notices(gone.notices)
    if args.json:
        show_json(gone)
        return 0
    for each in gone.messages:
        show(f"{each.created_at:%Y-%m-%d} {each.speaker} ({each.session_id}/{each.message_id}): {each.text}")
    for memory in gone.memories:
        show(f"{memory.valid_from:%Y-%m-%d} memory {memory.key}: {str(memory.value)[:300]}")
    done = "Would erase" if gone.dry_run else "Erased"
    show(f"{done} messages: {len(gone.messages):,}; memories: {len(gone.memories):,}.")
    return 0


def _given(args: argparse.Namespace, request: type[Record]) -> dict[str, Any]:
    return {name: value for name, value in vars(args).items() if name in request.model_fields and value is not None}


def _choices(pairs: list[str] | None) -> dict[str, list[Any]] | None:
    """A command line has no types, so `year=2025` matches both the text and the number."""
    choices: dict[str, list[Any]] = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals:
            raise InvalidInputError(f"--metadata: {pair!r} must be written as KEY=VALUE.")
        choices.setdefault(key, []).extend([value, json.loads(value)] if _ALSO_JSON.fullmatch(value) else [value])
    return choices or None


def _text(argument: str) -> str:
    if argument != "-":
        return argument
    if sys.stdin is None:
        raise InvalidInputError("TEXT is -, but standard input is closed.")
    sent = sys.stdin.buffer.read(_MOST_BYTES + 1)
    if len(sent) > _MOST_BYTES:
        raise InvalidInputError(f"Standard input has more than {_MOST_BYTES:,} bytes, which no budget holds.")
    try:
        text = sent.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"Standard input is not UTF-8, at byte {error.start:,}.") from None
    return text.removesuffix("\r\n") if text.endswith("\r\n") else text.removesuffix("\n")
