"""Build a session's prompt from what is stored of it, and add what this request calls for."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import Row

from longthread.chat.following import HistoryPosition, OvertakenError
from longthread.chat.prompt import compaction, stored
from longthread.chat.prompt.compaction import cut_result, size
from longthread.chat.prompt.exchanges import PROMPT_ROLES, Exchange, RequestParts, as_stored, exchanges, paired
from longthread.chat.prompt.recalling import Shown, recollect
from longthread.chat.prompt.stored import Change, Compaction, Recollection
from longthread.chat.resent import Masking
from longthread.language.tokens import TokenCounter
from longthread.records.base import to_json
from longthread.records.messages import StoredMessage, text_of
from longthread.records.native import Body
from longthread.retrieval.section import alternating
from longthread.retrieval.view import View
from longthread.store import history

MOST_MARGIN = 1024
"""A provider counts tokens in its own way, so a prompt is compacted a little before it reaches the budget."""

_LARGE_STEP_SHARE = 0.7
_MOST_CHARS_A_TOKEN = 16
_CHARS_RECONSIDERED = 48  # for each token of room: a compaction looks back over about twelve prompts
_MOST_CHARS = 6_000_000
_CHARS_A_MESSAGE = 64
_USER_TURNS = 400
_COMPACTED = "The conversation filled the budget and was compacted."
_CUT = "The last tool results were too large for the budget, and were excerpted."


@dataclass(frozen=True)
class PromptParts:
    kept: Compaction
    earlier: list[Exchange]
    tail: list[Exchange]
    recalled: list[Recollection] = field(default_factory=list)

    @property
    def whole(self) -> list[Exchange]:
        seqs = set(self.kept.whole)
        return [each for each in self.earlier if each.seq in seqs] + self.tail


@dataclass(frozen=True)
class Grown:
    messages: list[Body]
    """They overrun the room only if what is never cut is."""
    tokens: int
    change: Change
    recalled: int = 0
    """The tokens that this request's recall added."""


@dataclass(frozen=True)
class PromptBuilder:
    view: View
    session: Row[Any]
    position: HistoryPosition
    request: RequestParts
    room: int
    """The tokens for all that follows the opening system messages."""
    counter: TokenCounter

    def build(self) -> Grown:
        """Add the new turns to the prompt before, or compact it if they do not fit."""
        room = self.room
        change, kept, recalled = stored.read(self.view.connection, self.session, self.position.last_seq, room)
        turns, complete = self._latest(kept.tail, room * _MOST_CHARS_A_TOKEN)
        notices = list(self.view.notices)
        if complete:
            parts = PromptParts(kept, self._earlier(kept), self._exchanges(turns), recalled)
            grown = self._finished(parts, change, may_overflow=True)
            if grown.tokens <= room or not turns:
                return grown

        def compacted(held_back: int) -> Grown:
            parts = self._compacted(held_back)
            self.view.notices[:] = [*notices, _COMPACTED, *([_CUT] if parts.kept.cut else [])]
            return self._finished(parts, replace(change, compaction=parts.kept), may_overflow=not held_back)

        grown = compacted(0)
        # What the turn recalls may not use up the room to grow in, or the next request would be compacted again.
        return compacted(grown.recalled) if grown.recalled > max(room - grown.tokens, 0) else grown

    def _finished(self, parts: PromptParts, change: Change, *, may_overflow: bool) -> Grown:
        """Add what the user's last turn recalls, unless the prompt has that already."""
        change = replace(change, message_pk=max((t.pk for each in parts.tail for t in each.turns), default=None))
        bare, room = self._grown(parts, change), self.room
        asked = next((each for each in reversed(parts.whole) if each.role == "user"), None)
        free = room - bare.tokens
        if asked is None or not parts.tail or free < 0 or any(each.seq == asked.seq for each in parts.recalled):
            return bare
        turns = [turn for each in parts.whole for turn in each.turns]
        text, whole = "\n".join(map(text_of, bare.messages)), room if asked is parts.tail[-1] else 0
        shown = Shown(turns, text, parts.recalled, parts.kept.tail, free, whole)
        # A nearly full prompt is compacted for what a new turn needs, rather than the turn going without.
        limit = max(free, room // 3) if may_overflow else free
        found, sources = recollect(self.view, self.session, asked.turns[0], shown, limit, self.counter)
        # With either of these it would leave the prompt, and so must the later ones that rely on it.
        sources += [("message", pk, pk) for pk in (asked.turns[0].pk, change.message_pk) if pk]
        for recollection in (found, Recollection(asked.seq)):
            added = replace(change, recollection=recollection, sources=sources)
            grown = self._grown(replace(parts, recalled=[*parts.recalled, recollection]), added)
            if may_overflow or grown.tokens <= room:
                break
        return replace(grown, recalled=max(grown.tokens - bare.tokens, 0))

    def _compacted(self, held_back: int) -> PromptParts:
        room = self.room
        turns, _ = self._latest(0, min(room * _CHARS_RECONSIDERED, _MOST_CHARS))
        if not turns:
            raise OvertakenError
        before = history.user_turns_before(self.view.connection, self.session.pk, turns[0].seq, _USER_TURNS)
        found = self._exchanges(before + turns)
        start, asked = compaction.never_cut(found)
        least = Compaction(room, 0, found[start].seq, [each.seq for each in asked])

        def laid_out(kept: Compaction) -> tuple[PromptParts, int]:
            parts = PromptParts(kept, self._earlier(kept), self._exchanges([t for t in turns if t.seq >= kept.tail]))
            return parts, size(self._messages(parts), self.counter)

        smallest, needed = laid_out(least)
        if needed > room and sum(size(each.messages, self.counter) for each in asked) > room // 2:
            smallest, needed = laid_out(least := replace(least, whole=[]))
        if needed > room and len((step := found[start]).turns) > 1:
            most = compaction.result_limit(step, needed - int(room * _LARGE_STEP_SHARE), self.counter)
            smallest, needed = laid_out(least := replace(least, cut=[step.seq, most]))
        if needed > room and start < len(found) - 1:
            smallest, needed = laid_out(least := replace(least, tail=found[-1].seq, cut=[]))
        if needed > room + MOST_MARGIN:  # The budget is overrun anyway, and the turn needs some of what came before.
            room = needed + room // 3
        with_carried, needed = laid_out(least := replace(least, carried=max(min(room // 4, (room - needed) // 2), 0)))
        smallest = with_carried if needed <= room else smallest
        spare = int((room - needed) * compaction.share_to_fill(found, room))
        spare -= min(held_back, spare // 2)
        while spare > 0:
            parts, tokens = laid_out(compaction.compact(found, least, spare, self.counter))
            if tokens <= room:
                return parts
            spare = spare * 2 // 3
        return smallest

    def _latest(self, first_seq: int, chars: int) -> tuple[list[StoredMessage], bool]:
        """Return the turns from `first_seq` on, and whether that is all. Reading stops after about `chars`."""
        turns: list[StoredMessage] = []
        answered = False
        for turn in history.turns_backwards(self.view.connection, self.session.pk, self.position.last_seq):
            if turn.seq < first_seq:
                break
            if chars < 0 and answered and turns[-1].role == "assistant":
                return turns[::-1], False
            turns.append(turn)
            chars -= len(turn.text) + _CHARS_A_MESSAGE
            answered = answered or turn.role == "assistant"
            if chars < 0 and len(turns) > len(self.request.history) + _USER_TURNS:
                return turns[::-1], False
        return turns[::-1], True

    def _exchanges(self, turns: Sequence[StoredMessage]) -> list[Exchange]:
        proxied = stored.proxied_among(self.view.connection, [turn.pk for turn in turns])
        return self._masked(exchanges(turns, proxied, self.request))

    def _earlier(self, kept: Compaction) -> list[Exchange]:
        """These are in the stored version, which stays the same whatever the client does to its old messages."""
        connection, whole = self.view.connection, set(kept.whole)
        found = paired(history.turns_at(connection, self.session.pk, sorted({*whole, *kept.quoted})))
        said = [each for each in found if each.seq in whole]
        proxied = stored.proxied_among(connection, [each.turns[0].pk for each in said])
        for each in said:
            each.messages = [as_stored(each.turns[0], each.seq in proxied)]
        return self._masked(found)

    def _masked(self, found: list[Exchange]) -> list[Exchange]:
        mask = Masking(self.view.connection, self.session.user_pk, self.session.pk)
        for each in found:
            each.messages = [mask.body(body, each.turns) for body in each.messages]
            each.turns = list(map(mask.spans.turn, each.turns))
        return found

    def _grown(self, parts: PromptParts, change: Change) -> Grown:
        messages = self._messages(parts)
        return Grown(self.request.system + messages, size(messages, self.counter), change)

    def _messages(self, parts: PromptParts) -> list[Body]:
        names = {each.seq: body.get("name") for each in parts.whole for body in each.messages if body["role"] == "user"}
        # Under the same name a frame joins the user's message and leaves that field as it was.
        recalled = {
            each.seq: [
                {"role": "user", "content": text} | ({"name": names[each.seq]} if names.get(each.seq) else {})
                for text in each.frames
            ]
            for each in parts.recalled
        }
        messages = self._carried_over(parts) + compaction.shortened(parts.earlier, parts.kept, recalled)
        for each in parts.tail:
            bodies, cut = each.messages, parts.kept.cut
            bodies = [cut_result(body, cut[1], self.counter) for body in bodies] if cut[:1] == [each.seq] else bodies
            at = next((at for at, body in enumerate(bodies) if body["role"] not in PROMPT_ROLES), 0)
            messages += [*bodies[:at], *recalled.get(each.seq, ()), *bodies[at:]]
        messages += [self.position.ending] if self.position.ending else []
        return alternating(messages) if self.request.joins else messages

    def _carried_over(self, parts: PromptParts) -> list[Body]:
        """Return the latest that fits of what the session lacks: later system messages, and turns before its start."""
        sent, placed = self.request.history, {at for each in parts.tail for at in each.prompts}
        left = [body for at, body in enumerate(sent) if body["role"] in PROMPT_ROLES and at not in placed]
        found = list({to_json(body): body for body in left if body not in self.request.system}.values())
        if parts.tail and parts.tail[0].seq == 1:  # or else what the request has before it was erased, or is compacted
            spoken = [body for body in sent if body["role"] not in PROMPT_ROLES][: self.position.unstored]
            found += [body for body in spoken if body["role"] in ("user", "assistant") and not body.get("tool_calls")]
        room = parts.kept.carried
        for at in reversed(range(len(found))):
            if (room := room - self.counter.message(found[at])) < 0:
                return found[at + 1 :]
        return found
