"""`longthread context`"""

import argparse

from longthread.cli.target import add_reader_arguments, open_target
from longthread.cli.terminal import budget_line, show, show_json, show_notices


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="TEXT", help="the new input")
    add_reader_arguments(parser)
    parser.add_argument("--session", dest="session_id", metavar="S", help="the session that the input continues")
    parser.add_argument("--budget", type=int, metavar="N", help="the most tokens to use (32000)")
    parser.add_argument("--system", metavar="TEXT", help="the system text")
    parser.add_argument("--now", metavar="TIME", help='the moment against which "last week" is read, in ISO 8601')
    parser.add_argument("--agent", dest="agent_id", metavar="A", help="add this agent's private memories and state")
    parser.add_argument("--encoding", choices=["o200k_base", "cl100k_base"], help="the vocabulary to count with")
    parser.add_argument("--effort", choices=["fast", "thorough"], help="thorough searches deeply and fills the budget")
    parser.add_argument("--format", choices=["default", "alternating"], help="alternating never repeats a role")
    parser.add_argument("--trace", action="store_true", help="explain the rewrite, the route and each candidate")


def run(args: argparse.Namespace) -> int:
    from longthread.records.context import ContextRequest
    from longthread.records.messages import text_of

    options = {
        name: value for name, value in vars(args).items() if name in ContextRequest.model_fields and value is not None
    }
    with open_target(args, worker=False) as target:
        context = target.context(args.user, **options)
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
