"""What a new user turn recalls into a prompt that holds the conversation already.

It is paid for until the next compaction, and brings that nearer, so the builder is held to a thriftier share.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from sqlalchemy import Row

from longthread.chat.prompt import stored
from longthread.chat.prompt.stored import Recollection, Source
from longthread.language.frames import quoted
from longthread.language.terms import terms
from longthread.language.tokens import TokenCounter
from longthread.records.context import ContextRequest, Held, Route
from longthread.records.messages import StoredMessage
from longthread.retrieval.builder import Builder, passage_id
from longthread.retrieval.recall import Recall
from longthread.retrieval.section import Known
from longthread.retrieval.view import View
from longthread.retrieval.window import Block, Window
from longthread.store.chunks import Chunk

_ASKED_CHARS = 2000
# What Claude Code and Cline add to the user's words says nothing of what is asked.
_BOILERPLATE = re.compile(r"^<(system-reminder|environment_details)>.*?(?:</\1>|\Z)", re.DOTALL | re.MULTILINE)
_ONE_PASSAGE = 600  # tokens, with its frame: a share of a small budget could hold none
# Passages get at most a share of the free room, or a share of the whole if that is more.
_SHARES_WHEN_ASKED, _SHARES_WHEN_CARRYING_ON = (0.5, 0.25), (0.1, 0.02)
# From a tool run's own past, of which the compaction has kept the best. As much as a chat gets doubled the compactions
# of real coding sessions, and brought no more of what their next steps used.
_OWN_SHARE_WHEN_ASKED, _CLEARLY_MEANT = 0.03, 0.3
_MOSTLY, _DISTINCTIVE_CHARS = 0.8, 40


@dataclass(frozen=True)
class Shown:
    """What the prompt holds, and what room it has left."""

    turns: Sequence[StoredMessage]
    """Those that it has whole, oldest first."""
    text: str
    recalled: Sequence[Recollection]
    compacted_to: int
    """The seq from which it has every turn, or 0."""
    free: int
    whole: int
    """The prompt's room, or 0 if the turn is under way already and worth no compaction."""

    @property
    def is_tool_run(self) -> bool:
        return any(turn.body.get("tool_calls") for turn in self.turns)


def recollect(
    view: View, session: Row[Any], asked: StoredMessage, shown: Shown, room: int, counter: TokenCounter
) -> tuple[Recollection, list[Source]]:
    """Return at most `room` tokens of frames, and the records that their text may come from."""
    view = replace(view, project=session.project or None)
    said = _BOILERPLATE.sub("", asked.text).strip() or asked.text
    request = ContextRequest.model_construct(input=said, session_id=session.id, held=Held())
    window = Window((turn for turn in reversed(shown.turns) if turn.seq < asked.seq), asked.text, None, counter)
    ids = [id for each in shown.recalled for id in each.entries]
    known = Known(ids, {turn.pk: len(turn.text) for turn in shown.turns}, shown.text)
    built = _Thrifty(view, request, counter, session, window, known, shown).build(room)
    lines = [line for section in built.sections.values() for line in section.lines]
    frames = [message["content"] for section in built.sections.values() for message in section.messages]
    ids = [*(line.id for line in lines), passage_id(chunks := built.layout.recall.chunks)]
    expiry = min(filter(None, (line.stored.memory.expires_at for line in lines if line.stored)), default=None)
    sources: list[Source] = [("memory", line.stored.pk, line.stored.pk) for line in lines if line.stored]
    # A result is labelled with its call, which is some earlier message.
    sources += [("message", 0 if chunk.call else chunk.message_pk, chunk.message_pk) for chunk in chunks]
    if any(line.kind in ("summary", "state") for line in lines):
        sources.append(stored.everything(view.connection, "message"))
    if any(line.later or line.kind == "profile" for line in lines) or any(chunk.later for chunk in chunks):
        sources.append(stored.everything(view.connection, "memory"))
    return Recollection(asked.seq, frames, ids, expiry), sources


@dataclass(frozen=True)
class _Thrifty(Builder):
    shown: Shown

    def recall_share(self, plan: Route, room: int) -> int:
        of_free, of_whole = _SHARES_WHEN_CARRYING_ON if plan.plan == "carry_on" else _SHARES_WHEN_ASKED
        free, whole = self.shown.free, self.shown.whole
        return min(int(max(free * of_free, whole * of_whole, min(_ONE_PASSAGE, whole // 4))), room)

    def summarised_to(self, plan: Route, window: list[Block]) -> int:
        """What a chat's compaction left out is summarised once, and again for an overview."""
        is_due = plan.plan == "sum_up" or not (self.shown.recalled or self.shown.is_tool_run)
        return self.shown.compacted_to if is_due else 0

    def worth_adding(self, plan: Route, found: Recall) -> list[Chunk]:
        """Add what is new, but from a tool run's own past only what is clearly meant, and a little of the best."""
        new = [chunk for chunk in super().worth_adding(plan, found) if not self._is_kept(chunk)]
        if not self.shown.is_tool_run or self.session is None:
            return new
        meant, kept = self._clearly_meant(new, found) if self.shown.whole else set(), []
        left = 0 if plan.plan == "carry_on" else int(self.shown.whole * _OWN_SHARE_WHEN_ASKED)
        for chunk in new:
            left -= chunk.tokens * (is_own := chunk.session_pk == self.session.pk)
            if not is_own or chunk.pk in meant or left >= 0:
                kept.append(chunk)
        return kept

    def _clearly_meant(self, chunks: list[Chunk], found: Recall) -> set[int]:
        """Pick those far ahead of the rest, and the best one with a word that only this turn has in the prompt."""
        ranking, asked = found.ranking, self.request.text
        shares = zip(ranking.table.pks, ranking.shares() if ranking.table else (), strict=True)
        elsewhere = self.shown.text.replace(asked, "").lower()
        unheard = {term for term in terms(asked[:_ASKED_CHARS]) if term not in elsewhere}
        telling = (chunk.pk for chunk in chunks if unheard and not unheard.isdisjoint(terms(chunk.text)))
        return {*(pk for pk, share in shares if share >= _CLEARLY_MEANT), *islice(telling, 1)}

    def _is_kept(self, chunk: Chunk) -> bool:
        """True if the prompt has most of its text, as a compaction's excerpt. A few words may be there by chance."""
        lines = [line.strip() for line in quoted(chunk.text.strip()).splitlines()]
        held = sum(len(line) for line in lines if line in self.shown.text)
        is_own = self.session is not None and chunk.session_pk == self.session.pk
        return is_own and len(chunk.text) >= _DISTINCTIVE_CHARS and held >= _MOSTLY * sum(map(len, lines))
