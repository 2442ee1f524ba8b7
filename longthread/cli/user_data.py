"""The commands on one user's data, in a data folder or on a server."""

import argparse
import json
import re
import sys
from functools import partial
from typing import Any

from longthread.cli.terminal import budget_line, show_answer, show_notices
from longthread.errors import InvalidInputError
from longthread.facade.target import open_target
from longthread.records.base import Record, every_item
from longthread.records.context import ContextRequest, SearchRequest
from longthread.records.messages import speaker_of, text_of

_MOST_BYTES = 64_000_000
_ALSO_JSON = re.compile(r"true|false|-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?")


def context(args: argparse.Namespace) -> None:
    args.input, args.filters = _text(args.input), {"metadata": _choices(args.metadata)}
    with open_target(args, worker=False) as target:
        context = target.context(args.user, **_given(args, ContextRequest))
        show_notices(context.notices)
        if len(context.messages) == 1 + bool(args.system) and not target.status(args.user).messages:
            show_notices([f"The user {args.user!r} has no messages here."])
    lines = [f"--- {message['role']}\n{text_of(message)}\n" for message in context.messages]
    if trace := context.trace:
        lines.append(f"Searched for: {' | '.join(trace.rewrite.queries)}")
        lines.append(f"Route: {trace.route.plan}, as {trace.route.reason}")
        for each in trace.candidates:
            source = f"{each.session_id}/{each.message_id}"
            lines.append(f"{each.score:8.2f}  {each.outcome:<14}  {source}  {', '.join(each.found_by)}")
    show_answer(args.json, context, [*lines, budget_line(context.tokens, context.budget, context.sections)])


def search(args: argparse.Namespace) -> None:
    args.query, args.metadata = _text(args.query), _choices(args.metadata)
    with open_target(args, worker=False) as target:
        found = target.search(args.user, **_given(args, SearchRequest))
    show_notices(found.notices if found.results else [*found.notices, f"Nothing was found for the user {args.user!r}."])
    show_answer(args.json, found, (f"{_source(each)}\n{each.text}\n" for each in found.results))
    more = f" For the next ones, add --cursor={found.next_cursor}." if found.next_cursor else ""
    show_notices([f"Messages that have this text: {found.total:,}.{more}"] if found.total else [])


def timeline(args: argparse.Namespace) -> None:
    with open_target(args, worker=False) as target:
        read = partial(target.timeline, args.user, since=args.since, until=args.until, project=args.project)
        found = list(every_item(read))
    show_notices([] if found else [f"The user {args.user!r} has no sessions in that time."])
    lines = (f"{each.first_message_at.astimezone():%Y-%m-%d}  {each.id}\n{each.summary}\n" for each in found)
    show_answer(args.json, {"sessions": found, "next_cursor": None}, lines)


def sessions(args: argparse.Namespace) -> None:
    with open_target(args, worker=False) as target:
        found = list(every_item(partial(target.sessions.list, args.user, project=args.project)))
    show_notices([] if found else [f"The user {args.user!r} has no sessions."])
    lines = []
    for each in found:
        latest, title = each.last_message_at or each.created_at, " ".join((each.title or "").split())
        project = f"[{each.project}]  " if each.project else ""
        lines.append(f"{latest:%Y-%m-%d}  {each.messages:>6,} messages  {each.id}  {project}{title}".rstrip())
    show_answer(args.json, {"sessions": found, "next_cursor": None}, lines)


def messages(args: argparse.Namespace) -> None:
    with open_target(args, worker=False) as target:
        read = partial(target.messages, args.user, args.session)
        found = list(every_item(read)) if args.around is None else read(around=args.around, limit=11).items
    lines = (f"{m.created_at:%Y-%m-%d %H:%M} {speaker_of(m.body())} ({m.id})\n{text_of(m.body())}\n" for m in found)
    show_answer(args.json, {"messages": found, "next_cursor": None}, lines)


def status(args: argparse.Namespace) -> None:
    from longthread.cli.progress import wait_for_indexing  # the commands above need not wait for rich to load

    with open_target(args, worker=args.wait) as target:
        found = wait_for_indexing(lambda: target.status(args.user)) if args.wait else target.status(args.user)
    show_notices([*found.errors, *found.notices])
    counts = f"{found.messages:,} messages; {found.pending:,} jobs pending, {found.failed:,} failed"
    show_answer(args.json, found, [counts])


def projects(args: argparse.Namespace) -> None:
    if (args.move is None) != (args.to is None):
        raise InvalidInputError('--move and --to go together. For no project, write --to "".')
    with open_target(args, worker=False) as target:
        if args.move is not None:
            target.sessions.move(args.user, args.move, args.to)
        found = target.sessions.projects(args.user)
    show_notices([] if found else [f"The user {args.user!r} has no projects."])
    counts = "{0!s:<10.10}  {1.sessions:>5,} sessions  {1.memories:>5,} memories  {1.id}"
    show_answer(args.json, {"projects": found}, (counts.format(each.last_message_at or "", each) for each in found))


def forget(args: argparse.Namespace) -> None:
    with open_target(args, worker=False) as target:
        gone = target.forget(args.user, args.about, dry_run=args.dry_run)
    show_notices(gone.notices)
    lines = [f"{_source(each)}: {each.text}" for each in gone.messages]
    lines += [f"{each.valid_from:%Y-%m-%d} memory {each.key}: {str(each.value)[:300]}" for each in gone.memories]
    counts = f"messages: {len(gone.messages):,}; memories: {len(gone.memories):,}."
    show_answer(args.json, gone, [*lines, f"{'Would erase' if gone.dry_run else 'Erased'} {counts}"])


def _source(passage: Any) -> str:
    return f"{passage.created_at:%Y-%m-%d} {passage.speaker} ({passage.session_id}/{passage.message_id})"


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
