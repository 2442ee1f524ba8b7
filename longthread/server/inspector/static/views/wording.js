// Plain words for the names in a context and its trace. A name that is missing here is shown as it is.

const lookUp = (table, fallback) => (name) => (Object.hasOwn(table, name) ? table[name] : fallback(name));
const spaced = (name) => name.replaceAll("_", " ");

export const sectionName = lookUp(
  {
    system: "System text",
    pinned: "Pinned memories",
    summaries: "Summaries",
    window: "Recent turns",
    state: "Task state",
    memories: "Memories",
    recall: "Recalled history",
    input: "Input",
  },
  spaced,
);

export const planName = lookUp(
  {
    acknowledge: "Acknowledge",
    carry_on: "Carry on",
    pick_up: "Pick up the last session",
    reach_back: "Reach back",
    sum_up: "Sum up",
  },
  spaced,
);

export const finderName = lookUp(
  {
    keyword: "keywords",
    dense: "meaning",
    topic: "topic",
    recent: "the last exchange",
    last_session: "the end of the last session",
    updates: "a later statement of a best hit",
    graph: "shared names",
    neighbours: "a nearby hit",
    same_message: "a hit in the same message",
  },
  spaced,
);

const fate = (label, tone, reason, ofMemory = reason) => ({ label, tone, reason, ofMemory });
const FATES = {
  kept: fate("Recalled", "good", "It is quoted in the context.", "It is among the context's memories."),
  in_window: fate("In the recent turns", "good", "The model sees it there, so it is not quoted again."),
  in_prompt: fate("In the prompt", "good", "Another part of the context has the same words."),
  duplicate: fate("Duplicate", null, "The context has the same words already."),
  cut_from_window: fate("Cut short", "warn", "Its message is in the recent turns, but shortened."),
  out_of_budget: fate("Did not fit", "warn", "It was wanted, but the budget left no room for it."),
  ranked_too_low: fate(
    "Not worth its tokens",
    "warn",
    "It was found, but judged too unlikely to be needed for its length.",
  ),
  not_needed: fate(
    "Judged not needed",
    "warn",
    "This input was judged to need nothing from the history.",
  ),
  not_searched: fate("Not searched for", "warn", "The input was read as thanks, a greeting or “go on”, so no search was made."),
  picked_up: fate("Not searched for", "warn", "The input was read as taking up the last conversation, so only the end of that one came."),
  not_reached: fate(
    "Not found",
    "bad",
    "It is stored, but no search for this input reached it. Pin a memory to have it in every context.",
  ),
  not_chosen: fate("Not chosen", "warn", "It was not among the memories closest to this input."),
  other_project: fate("In another project", "warn", "A context sees its own project, and what belongs to none."),
  other_agent: fate("Private to an agent", "warn", "Only a context for that agent sees it."),
  filtered: fate("Filtered out", "warn", "Its metadata does not match the context's filter."),
  replaced: fate("Replaced", "warn", "A later value has taken its place."),
  retired: fate("Retired", "warn", "The user has since said something that changes it. It can be brought back under Memories."),
  hidden: fate("Hidden on request", "warn", "The user asked for this to be forgotten."),
  expired: fate("Expired", "warn", "Its time to live has run out."),
};

export function fateOf(name, isMemory = false) {
  const { label, tone, reason, ofMemory } = lookUp(FATES, () => fate(spaced(name), null, ""))(name);
  return { label, tone, reason: isMemory ? ofMemory : reason };
}

export const jobName = lookUp(
  {
    index: "Keyword index",
    embed_user: "Meaning of the user's turns",
    embed_rest: "Meaning of the other turns",
    link: "Names for the graph",
    distil: "Memories",
    reread: "Memories of an earlier release",
    review: "Changes and requests to forget",
    summarise: "Summaries",
    wrap_up: "Summaries of whole sessions",
    summarise_user: "Summary across sessions",
    index_memories: "Keyword index of memories",
    embed_memories: "Meaning of memories",
    profile: "Profile",
  },
  spaced,
);
