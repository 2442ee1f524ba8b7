"""Why something is in a context, or is not. Where the trace cannot say, the context is built again to find out."""

import re
from collections.abc import Callable
from functools import cached_property

from longthread.language.matching import unescaped
from longthread.records.context import MAX_BUDGET, Candidate, Context, ContextRequest, Passage
from longthread.records.inspection import Fate, FoundMemory, FoundPassage
from longthread.records.memories import Memory
from longthread.records.metadata import Flat, matching_keys, spellings
from longthread.retrieval.builder import NOTHING_RECALLED

_ROOMY_BUDGET = 128_000


class Prompt:
    """What a context shows the model, apart from the caller's own text."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._letters = [(entry.section, _letters(entry.text)) for entry in context.entries]

    def sections_with(self, text: str) -> set[str]:
        wanted = _letters(text)
        return {section for section, held in self._letters if wanted and wanted in held}

    def has_memory(self, memory: Memory) -> bool:
        own = (entry for entry in self.context.entries if (entry.key, entry.project) == (memory.key, memory.project))
        return any(_letters(memory.value) in _letters(entry.text) for entry in own)

    def quotes(self, hit: Passage) -> bool:
        return any(_overlap(each, hit) for each in self.context.passages)


def _letters(text: str) -> str:
    """Quoting changes only the spaces and marks of a text."""
    return re.sub(r"\W+", "", unescaped(text))


def _overlap(one: Passage | Candidate, other: Passage) -> bool:
    same = (one.user_id, one.session_id, one.message_id) == (other.user_id, other.session_id, other.message_id)
    return same and one.start < other.end and other.start < one.end


class Fates:
    def __init__(self, request: ContextRequest, build: Callable[[ContextRequest], Context]) -> None:
        self._request, self._build = request, build
        self.prompt = Prompt(build(request))
        self.context = self.prompt.context
        assert self.context.trace is not None
        self.trace = self.context.trace

    @cached_property
    def _roomy(self) -> Prompt:
        budget = min(max(4 * self._request.budget, _ROOMY_BUDGET), MAX_BUDGET)
        return Prompt(self._build(self._request.model_copy(update={"budget": budget, "trace": False})))

    def of_candidate(self, candidate: Candidate) -> Fate:
        if candidate.outcome == "ranked_too_low" and NOTHING_RECALLED in self.context.notices:
            return "not_needed"
        if candidate.outcome == "duplicate" and not self.prompt.sections_with(candidate.text):
            return "out_of_budget"  # as was the copy that stands for it
        return candidate.outcome

    def of_passage(self, found: FoundPassage) -> Fate:
        hit, excerpt = found.passage, found.excerpt
        if self.prompt.quotes(hit):
            return "kept"
        sentence = excerpt.text[slice(*excerpt.focus)] if excerpt.focus else excerpt.text
        if holders := self.prompt.sections_with(sentence):
            return "in_window" if "window" in holders else "in_prompt"
        if barred := self._barred(hit.project, hit.metadata):
            return barred
        if self.trace.route.plan == "acknowledge":
            return "not_searched"
        fates = [self.of_candidate(each) for each in self.trace.candidates if _overlap(each, hit)]
        if "out_of_budget" in fates or self._roomy.quotes(hit) or "window" in self._roomy.sections_with(sentence):
            return "out_of_budget"
        if "in_window" in fates:
            return "cut_from_window"
        if fates:
            return "not_needed" if "not_needed" in fates else "ranked_too_low"
        is_searched = any(each.found_by != ["last_session"] for each in self.trace.candidates)
        return "not_reached" if is_searched or self.trace.route.plan != "pick_up" else "not_searched"

    def of_memory(self, found: FoundMemory) -> Fate:
        memory = found.memory
        if memory.agent_id not in (None, self._request.agent_id):
            return "other_agent"
        if barred := self._barred(memory.project, None):
            return barred
        if self.prompt.has_memory(memory):
            return "kept"
        if found.standing != "current":
            return found.standing
        if memory.origin == "quoted" and self.prompt.sections_with(memory.value):
            return "in_prompt"
        if self._roomy.has_memory(memory):
            return "out_of_budget"
        return self._barred(None, memory.metadata) or "not_chosen"

    def _barred(self, project: str | None, metadata: Flat | None) -> Fate | None:
        if self.context.project is not None and project not in (None, self.context.project):
            return "other_project"
        wanted = spellings(self._request.filters.metadata or {})
        return "filtered" if metadata is not None and matching_keys(metadata, wanted) != wanted.keys() else None
