"""Why something is in a context, or is not. Where the trace cannot say, the context is built again to find out."""

import re
from functools import cache, cached_property, partial

from longthread.facade.longthread import Longthread
from longthread.language.matching import unescaped
from longthread.language.small_talk import is_pleasantry
from longthread.records.context import MAX_BUDGET, Candidate, Context, ContextRequest, Passage
from longthread.records.inspection import Excerpt, Fate
from longthread.records.memories import Memory
from longthread.records.metadata import Flat, matching_keys, spellings
from longthread.retrieval.builder import NOTHING_RECALLED

_ROOMY_BUDGET = 128_000


class Fates:
    def __init__(self, memory: Longthread, user_id: str, request: ContextRequest) -> None:
        self._request, self._build = request, partial(memory.context, user_id, **dict(request))
        self._letters = cache(lambda text: re.sub(r"\W+", "", unescaped(text)))  # Quoting changes spaces and marks.
        self.context = self._build(trace=True, format="default")
        assert self.context.trace is not None
        self.trace = self.context.trace

    @cached_property
    def _roomy(self) -> Context:
        return self._build(budget=min(max(4 * self._request.budget, _ROOMY_BUDGET), MAX_BUDGET), trace=False)

    def of_candidate(self, candidate: Candidate) -> Fate:
        if candidate.outcome == "ranked_too_low" and NOTHING_RECALLED in self.context.notices:
            return "not_needed"
        if candidate.outcome == "duplicate" and not self._sections(self.context, candidate.text):
            return "out_of_budget"  # So was the copy that stands for it.
        return candidate.outcome

    def of_passage(self, hit: Passage, excerpt: Excerpt) -> Fate:
        if any(_overlap(each, hit) for each in self.context.passages):
            return "kept"
        sentence = excerpt.text[slice(*excerpt.focus)] if excerpt.focus else excerpt.text
        if holders := self._sections(self.context, sentence):
            return "in_window" if "window" in holders else "in_prompt"
        if barred := self._barred(hit.project, hit.metadata):
            return barred
        if self.trace.route.plan == "pick_up" and all(e.found_by == ["last_session"] for e in self.trace.candidates):
            return "picked_up"
        if is_pleasantry(self._request.text):
            return "not_searched"
        fates = [self.of_candidate(each) for each in self.trace.candidates if _overlap(each, hit)]
        if "out_of_budget" in fates or self._sections(self._roomy, sentence):
            return "out_of_budget"
        if "in_window" in fates:
            return "cut_from_window"
        return fates[0] if fates else "not_reached"

    def of_memory(self, memory: Memory) -> Fate:
        if memory.agent_id not in (None, self._request.agent_id):
            return "other_agent"
        if barred := self._barred(memory.project, None):
            return barred
        if self._sections(self.context, memory.value, memory.key):
            return "kept"
        if memory.status != "current":
            return memory.status
        if memory.origin == "quoted" and self._sections(self.context, memory.value):
            return "in_prompt"
        if self._sections(self._roomy, memory.value, memory.key):
            return "out_of_budget"
        return self._barred(None, memory.metadata) or "not_chosen"

    def _sections(self, context: Context, text: str, key: str | None = None) -> set[str]:
        """The sections that show this text. With a `key`, only the entries of that memory count."""
        wanted, entries = self._letters(text), (each for each in context.entries if key in (None, each.key))
        return {each.section for each in entries if wanted and wanted in self._letters(each.text)}

    def _barred(self, project: str | None, metadata: Flat | None) -> Fate | None:
        if self.context.project is not None and project not in (None, self.context.project):
            return "other_project"
        wanted = spellings(self._request.filters.metadata or {})
        return "filtered" if metadata is not None and matching_keys(metadata, wanted) != wanted.keys() else None


def _overlap(one: Passage | Candidate, other: Passage) -> bool:
    same = (one.user_id, one.session_id, one.message_id) == (other.user_id, other.session_id, other.message_id)
    return same and one.start < other.end and other.start < one.end
