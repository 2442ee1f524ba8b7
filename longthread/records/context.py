"""Requests to the read path, and its answers."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from longthread.records.base import Identifier, Moment, ProjectName, Record, Since, Until, require_json
from longthread.records.messages import ChatMessage, Role, checked_content
from longthread.records.metadata import Flat, MetadataFilter

DEFAULT_BUDGET = 32_000
MAX_BUDGET = 2_000_000
MAX_SHARED_USERS = 8

Encoding = Literal["o200k_base", "cl100k_base"]
Effort = Literal["sparing", "fast", "thorough"]
Format = Literal["default", "alternating"]
Stage = Literal[
    "keyword", "dense", "topic", "updates", "graph", "neighbours", "time", "speaker", "priors", "coverage", "follow_up",
    "summaries", "memories", "state",
]  # fmt: skip
"""The parts of the read path that can be switched off, to measure what each is worth."""
Plan = Literal["acknowledge", "carry_on", "pick_up", "reach_back", "sum_up"]
SectionName = Literal["system", "pinned", "summaries", "window", "state", "memories", "recall", "input"]
EntryKind = Literal["memory", "profile", "summary", "state", "message", "passage", "note"]
Outcome = Literal["kept", "in_window", "duplicate", "ranked_too_low", "out_of_budget"]


class Filters(Record):
    """Limits on what search may return. Unlike a date in the query, which only boosts, these exclude."""

    session_id: Identifier | None = None
    role: Role | None = None
    since: Since | None = None
    """Said at or after this time, or from the start of this day in UTC."""
    until: Until | None = None
    """Said before this time, or up to the end of this day in UTC."""
    metadata: MetadataFilter | None = None
    """Each key must match. A list matches any of its values."""

    @field_validator("until")
    @classmethod
    def _after_since(cls, until: datetime | None, info: ValidationInfo) -> datetime | None:
        if until and (since := info.data.get("since")) and until <= since:
            raise ValueError("must be later than `since`, or nothing could be found")
        return until


class SearchRequest(Filters):
    query: str
    limit: int = Field(10, ge=1, le=1000)
    now: Moment | None = None
    """The moment against which "last week" is read. Default: the clock."""
    effort: Effort = "fast"
    """`thorough` searches more deeply."""
    project: ProjectName | None = None
    """Only this project's history, and that of no project. Default: everything."""
    exact: bool = False
    """Find every message that has the query as typed, letter case aside, in time order."""
    cursor: str | None = None
    """The `next_cursor` of an exact search's previous page."""


class Held(Record):
    """What the caller's own prompt holds already, so that a context brings only what is new."""

    entries: list[str] = Field([], max_length=100_000)
    """The ids of entries from earlier contexts."""
    since: Moment | None = None
    """The prompt has the session's messages that were said after this time. Default: all of them."""


class ContextRequest(Record):
    input: Annotated[str | list[dict[str, Any]], BeforeValidator(checked_content), AfterValidator(require_json)]
    """The new input, as text or as content parts. It becomes the last message, word for word, and is not stored."""
    session_id: Identifier | None = None
    """The session whose recent turns, summaries and task state belong in the context."""
    project: ProjectName | None = None
    """Only this project's things, and those of no project. Default: the session's project, or else everything."""
    also_from: list[Identifier] = Field([], max_length=MAX_SHARED_USERS)
    """Other users whose history and written memories may be drawn on, such as a team's. The key must reach them."""
    system: str | None = None
    """The caller's system text. It becomes the first message, word for word."""
    budget: int = Field(DEFAULT_BUDGET, ge=1, le=MAX_BUDGET)
    """The most tokens that the messages may take, framing included."""
    now: Moment | None = None
    """The moment against which "last week" is read. Default: the clock."""
    agent_id: Identifier | None = None
    """Adds this agent's private memories and state to the shared ones."""
    encoding: Encoding | None = None
    """The tiktoken vocabulary to count with. Default: the server's setting."""
    window_tokens: int | None = Field(None, ge=0)
    """A cap on the recent window, in tokens."""
    window_messages: int | None = Field(None, ge=0)
    """A cap on the recent window, in messages."""
    effort: Effort = "fast"
    """`fast` takes only what is likely to be needed. `thorough` searches deeply and fills the budget.
    `sparing` takes a few passages that clearly bear on the input, and as a rule none."""
    format: Format = "default"
    """With `alternating`, the user and the assistant strictly take turns, and frames join the user turn beside them."""
    filters: Filters = Filters()
    """Limits on the recalled history."""
    without: frozenset[Stage] = frozenset()
    """Stages to switch off, for an ablation."""
    held: Held | None = None
    """For a caller that keeps the conversation itself. The context then has no window."""
    masked: bool = False
    """Mask secrets in the window too, for a reader from outside that conversation."""
    briefing: bool = False
    """Give what an agent needs at the start of a session, whatever the input: the standing rules, and the digests of
    the project's last sessions, or of the session that is named."""
    trace: bool = False
    """Explain the result: rewrites, route, and the fate of each candidate."""

    @property
    def text(self) -> str:
        """What the input says in words."""
        parts = self.input if isinstance(self.input, list) else [{"text": self.input}]
        return "\n".join(part["text"] for part in parts if isinstance(part.get("text"), str))


class Quotation(Record):
    text: str
    created_at: datetime


class Passage(Record):
    """A word-for-word quotation from one message."""

    text: str
    user_id: str | None = None
    """Whose it is."""
    session_id: str
    message_id: str
    role: Role
    speaker: str
    created_at: datetime
    start: int
    """With `end`, the character offsets of the quotation in the message's text."""
    end: int
    score: float
    """Higher is better. Comparable within one answer only."""
    project: str | None = None
    metadata: Flat = {}
    """The message's, over its session's."""
    later: list[Quotation] = []
    """What the user has said since that may change this."""


class SearchResults(Record):
    results: list[Passage]
    total: int | None = None
    """How many messages an exact search finds, on all of its pages."""
    by_month: dict[str, int] | None = None
    """The same total, by the month in which they were said."""
    next_cursor: str | None = None
    notices: list[str] = []
    """Anything that made this answer less than complete."""


class Period(Record):
    """A stretch of time that a text names: from `start` up to, not including, `end`."""

    start: datetime
    end: datetime


class Rewrite(Record):
    """What the rewriter added to the input."""

    queries: list[str]
    """The texts searched for. The first is the input, or its gist when it is long."""
    subject: str | None = None
    """What a follow-up takes from the recent turns."""
    periods: list[Period] = []
    speakers: list[str] = []
    entities: list[str] = []


class Route(Record):
    """How the budget was shared out."""

    plan: Plan
    reason: str
    shares: dict[str, int]
    """The tokens offered to each section. The last exchanges may take more, and recall takes only what it needs."""


class Candidate(Record):
    """A span of history that was considered, and what became of it."""

    user_id: str | None = None
    session_id: str
    message_id: str
    start: int
    end: int
    speaker: str
    created_at: datetime
    text: str
    """Its first 200 characters."""
    tokens: int
    score: float
    signals: dict[str, float]
    """The raw score from each search that gave it one."""
    found_by: list[str]
    outcome: Outcome


class Trace(Record):
    rewrite: Rewrite
    route: Route
    candidates: list[Candidate]
    """Best first."""
    milliseconds: dict[str, float]


class Entry(Record):
    """One piece of stored text in a context, with its source."""

    id: str
    """Names it in a later request's `held`."""
    section: SectionName
    kind: EntryKind
    text: str
    user_id: str
    session_id: str | None = None
    message_id: str | None = None
    key: str | None = None
    """A memory's key."""
    project: str | None = None


class Context(Record):
    """What to send to the model."""

    messages: list[ChatMessage]
    """Ready for an OpenAI-compatible chat endpoint."""
    tokens: int
    """All of `messages`, framing included. Never more than `budget`."""
    budget: int
    sections: dict[str, int]
    """The tokens each section took. They add up to `tokens`."""
    entries: list[Entry] = []
    """All that `messages` holds besides the caller's own text, in the order shown."""
    passages: list[Passage] = []
    """The recalled history with its sources, in the order shown."""
    notices: list[str] = []
    """Anything that made this context less than complete: fallbacks, cuts, work still pending."""
    project: str | None = None
    """The project that the context kept to."""
    trace: Trace | None = None


class ToolCall(Record):
    name: str
    arguments: dict[str, Any] | str = {}
    """What the model gave, as an object or as JSON text."""
    project: ProjectName | None = None
    """The tool reaches only this project's things, and those of no project."""
    also_from: list[Identifier] = Field([], max_length=MAX_SHARED_USERS)
    """Other users for `get_context` to draw on."""
    now: Moment | None = None
    """The moment against which "last week" is read. Dates are read and shown in its zone."""
    offered: list[str] | None = None
    """The names of the tools that the model was given, if those are not the default ones. No other is run."""


class ToolResult(Record):
    content: str
    """The text to give to the model: JSON, or what was wrong with its call."""
    is_error: bool = False
