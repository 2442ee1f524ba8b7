"""The job that fills the holes that a deletion left in a session's tree of summaries. The rest is not made again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, groupby

from sqlalchemy import Connection

from longthread.ingest.summarising import FAN_IN, Compactor
from longthread.ingest.worker import Commit
from longthread.language.tokens import token_counter
from longthread.records.messages import Turn
from longthread.records.summaries import Stretch
from longthread.store import history, jobs, sessions, summaries
from longthread.store.database import in_batches
from longthread.store.jobs import Work
from longthread.store.summaries import Node


@dataclass(frozen=True)
class Resummariser(Compactor):
    def resummarise(self, work: Work) -> Commit:
        """`work.last_seq` is the last message that had been summarised."""
        session_pk = work.session_pk
        assert session_pk is not None
        with self.database.read() as connection:
            before = summaries.of_session(connection, session_pk)
        stretches = [node for node in before if node.scope == "stretch"]
        tree = self._mended(stretches, session_pk, work.last_seq)
        whole = [node for node in before if node.scope == "session"]
        if tree != stretches or not whole:
            tops = sorted(_tops(tree), key=lambda node: node.first_seq)
            whole = [self._rolled_up(tops, "session")] if tops else []

        def commit(connection: Connection) -> None:
            sessions.session_by_pk(connection, session_pk, lock=True)
            if summaries.of_session(connection, session_pk) != before:
                jobs.enqueue(connection, [("resummarise", work)])
                return
            summaries.forget(connection, work.user_pk, session_pk)
            summaries.add(connection, work.user_pk, tree + whole)
            jobs.enqueue_once(connection, "summarise_user", Work(work.user_pk))
            self._note_fallback(connection)

        return commit

    def _mended(self, stretches: list[Node], session_pk: int, last_seq: int) -> list[Node]:
        leaves = _level(stretches, 0)
        fresh = [self._of_turns(turns) for turns in self._uncovered(leaves, session_pk, last_seq)]
        tree = [node for node in stretches if not any(_covers(node, new) for new in fresh)] + fresh
        for level in count():
            children, parents = _level(tree, level), _level(tree, level + 1)
            if not children:
                break
            for covered, run in groupby(children, lambda child: any(_covers(each, child) for each in parents)):  # noqa: B023
                for group in () if covered else in_batches(list(run), FAN_IN):
                    # A short group waits for more, unless coarser summaries follow it.
                    if len(group) == FAN_IN or any(n.level > level and n.last_seq > group[-1].last_seq for n in tree):
                        tree.append(self._rolled_up(group, "stretch", level + 1))
        return tree

    def _uncovered(self, leaves: Sequence[Node], session_pk: int, last_seq: int) -> Iterator[list[Turn]]:
        starts = [1, *(leaf.last_seq + 1 for leaf in leaves)]
        ends = [*(leaf.first_seq - 1 for leaf in leaves), last_seq]
        for first, last in zip(starts, ends, strict=True):
            if first > last:
                continue
            with self.database.read() as connection:
                turns = history.turns_between(connection, session_pk, first, last)
            start, tokens = 0, 0
            for end, turn in enumerate(turns, 1):
                tokens += token_counter().count(turn.text)
                if end == len(turns) or self.policy(Stretch(end - start, tokens)):
                    yield turns[start:end]
                    start, tokens = end, 0


def _level(tree: Sequence[Node], level: int) -> list[Node]:
    return sorted((node for node in tree if node.level == level), key=lambda node: node.first_seq)


def _covers(node: Node, other: Node) -> bool:
    return node.level > other.level and node.first_seq <= other.last_seq and other.first_seq <= node.last_seq


def _tops(tree: Sequence[Node]) -> list[Node]:
    tops: list[Node] = []
    for node in sorted(tree, key=lambda node: -node.level):
        if not any(_covers(top, node) for top in tops):
            tops.append(node)
    return tops
