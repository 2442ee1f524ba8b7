"""Makes the digest of a run of messages. It reads a bounded number of them, however long the run is.

A digest is made when it is read, so it is always current, and holds nothing that was since erased or hidden.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import Connection

from longthread.language import agent_work, secrets
from longthread.language.digests import closing_question, gist_of_reply, gist_of_request, is_warm_up, shortened
from longthread.language.matching import LEFT_OUT
from longthread.language.sentences import sentences
from longthread.language.terms import terms
from longthread.records.base import storable
from longthread.records.messages import StoredMessage, text_of
from longthread.records.sessions import Digest, Exchange
from longthread.store import hidden, history

FindChanges = Callable[[Sequence[str]], Iterable[tuple[int, int]]]
"""Gives the positions of each sentence that a later one makes untrue, and of that later one."""

_MOST_EXCHANGES, _MOST_ITEMS = 6, 20
_TURNS_AT_ENDS, _TURNS_BETWEEN, _REPLIES_READ, _CALLS_READ = 8, 14, 3, 600
_READ_CHARS, _TITLE_BYTES, _ITEM_BYTES, _FULL_TERMS = 2000, 90, 200, 16


@dataclass(frozen=True)
class Digester:
    connection: Connection
    session_pk: int
    mask_secrets: bool
    find_changes: FindChanges

    def title(self, last_seq: int) -> str | None:
        """Return the opening of the first request."""
        seqs = history.user_seqs(self.connection, self.session_pk, 1, last_seq, _TURNS_AT_ENDS)
        gists = (self._request(turn) for seq in seqs for turn in self._turns(seq))
        return next((shortened(gist, _TITLE_BYTES) for gist in gists if gist), None)

    def digest(self, first_seq: int, last_seq: int, *, ends_session: bool = True) -> Digest:
        """Only a run that `ends_session` can leave something open."""
        place = self.connection, self.session_pk, first_seq, last_seq
        work = [self._mask.turn(turn) for turn in history.tool_turns(*place, _CALLS_READ)]
        exchanges = self._exchanges(first_seq, last_seq, work)
        files = self._items(agent_work.changed_files(turn.body for turn in work))
        digest = Digest(exchanges=exchanges, files=files[-_MOST_ITEMS:])
        if not ends_session or not exchanges:
            return digest
        plans = history.tool_turns(*place, _CALLS_READ, naming=agent_work.TO_DO_WORDS) if work else []
        items = agent_work.to_do_list(self._mask.turn(turn).body for turn in plans)
        to_do, done = (
            self._items(text for wanted in statuses for text, status in items if status == wanted)
            for statuses in (("in_progress", "pending"), ("completed",))
        )
        last = self._mask.turn(next(history.turns_backwards(self.connection, self.session_pk, last_seq, 0)))
        replied = last.role == "assistant" and not last.body.get("tool_calls")
        ending = {
            "to_do": to_do[:_MOST_ITEMS],
            "done": done[-_MOST_ITEMS:],
            "question": closing_question(self._end(last.text)) if replied else None,
            "interrupted": bool(work) and not replied and not (last.from_user and not self._request(last)),
        }
        return digest.model_copy(update=ending)

    def _exchanges(self, first_seq: int, last_seq: int, work: list[StoredMessage]) -> list[Exchange]:
        seqs = history.user_seqs(self.connection, self.session_pk, first_seq, last_seq)
        between = seqs[_TURNS_AT_ENDS:-_TURNS_AT_ENDS]
        read = {*seqs[:_TURNS_AT_ENDS], *between[:: len(between) // _TURNS_BETWEEN + 1], *seqs[-_TURNS_AT_ENDS:]}
        turns = {turn.seq: turn for seq in sorted(read) for turn in self._turns(seq)}
        if turns and all(is_warm_up(turn.text) for turn in turns.values()):
            return []
        gists = {seq: gist for seq, turn in turns.items() if (gist := self._request(turn))}
        # A bare "yes" starts no exchange, so the reply to it is the outcome of the request before.
        starts = [seq for seq in seqs if seq in gists or seq not in read]
        ends = dict(zip(starts, [*starts[1:], last_seq + 1], strict=False))
        if work:  # A request that an agent never began on was refused or withdrawn, unless it is the last.
            gists = {seq: gist for seq, gist in gists.items() if ends[seq] > seq + 1 or seq == starts[-1]}
        edited = [turn.seq for turn in work if agent_work.changed_files([turn.body])]
        spans = {seq: range(seq, ends[seq]) for seq in gists}
        edits = {seq: sum(at in span for at in edited) for seq, span in spans.items()}
        chosen = self._chosen(gists, lambda seq: (edits[seq], len(spans[seq]) > 1))
        found = [self._exchange(turns[seq], gist, spans[seq], edits[seq]) for seq, gist in chosen.items()]
        if not found and (unasked := self._exchange(None, "", range(first_seq, last_seq + 1), len(edited))).outcome:
            return [unasked]
        return found

    def _chosen(self, gists: dict[int, str], weight: Callable[[int], tuple[int, bool]]) -> dict[int, str]:
        """Keep the first request and the last, and of the others the corrections, the weightiest and the fullest."""
        said = [(seq, each) for seq, gist in gists.items() for each in sentences(gist) if each[-1] not in "?？"]
        changes = dict(self.find_changes([sentence for _, sentence in said]))
        for at in changes:
            gists[said[at][0]] = gists[said[at][0]].replace(said[at][1], "").strip()
        corrections = {said[at][0] for at in changes.values()}
        seqs = sorted({gist: seq for seq, gist in gists.items() if gist}.values())

        def worth(seq: int) -> tuple[object, ...]:
            return seq in corrections, weight(seq), min(len(set(terms(gists[seq]))), _FULL_TERMS)

        middle = sorted(seqs[1:-1], key=worth, reverse=True)[: _MOST_EXCHANGES - 2]
        return {seq: gists[seq] for seq in sorted({*seqs[:1], *middle, *seqs[-1:]})}

    def _exchange(self, request: StoredMessage | None, asked: str, span: range, edits: int) -> Exchange:
        replies = history.replies(self.connection, self.session_pk, span.start, span.stop - 1, _REPLIES_READ)
        said = ((turn, text_of({"content": self._mask.turn(turn).body.get("content")})) for turn in replies)
        gists = ((turn, gist_of_reply(self._start(text))) for turn, text in said)
        reply, outcome = next(((turn, gist) for turn, gist in gists if gist), (None, ""))
        return Exchange(
            message_id=opening.id if (opening := request or reply) else "",
            speaker=request.speaker if request else "user",
            asked=asked,
            replier=reply.speaker if reply else "assistant",
            outcome=outcome,
            edits=edits,
        )

    def _request(self, turn: StoredMessage) -> str:
        """People ask before or after what they paste."""
        return gist_of_request(self._start(turn.text)) or gist_of_request(self._end(turn.text))

    def _turns(self, seq: int) -> Iterable[StoredMessage]:
        return map(self._mask.turn, history.texts_between(self.connection, self.session_pk, seq, seq))

    def _items(self, texts: Iterable[str]) -> list[str]:
        shown = (" ".join(self._start(text).split()) for text in texts if LEFT_OUT not in text)
        return [shortened(text, _ITEM_BYTES) for text in shown if text]

    def _start(self, text: str) -> str:
        """More is masked than is kept, so that no secret is cut in two and missed."""
        return shortened(self._masked(text[: 2 * _READ_CHARS]), _READ_CHARS)

    def _end(self, text: str) -> str:
        return self._masked(text[-2 * _READ_CHARS :])[-_READ_CHARS:]

    def _masked(self, text: str) -> str:
        return storable(secrets.masked(text, credentials=True) if self.mask_secrets else text)

    @cached_property
    def _mask(self) -> hidden.Mask:
        return hidden.mask(self.connection, self.session_pk)
