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

export const outcomeOf = lookUp(
  {
    kept: { label: "Recalled", tone: "good", reason: "It is quoted in the context." },
    in_window: {
      label: "In the recent turns",
      tone: "good",
      reason: "The model sees it there, so it is not quoted again.",
    },
    duplicate: {
      label: "Duplicate",
      reason: "The same speaker said exactly this again later. The latest copy stands for it.",
    },
    ranked_too_low: {
      label: "Not worth its tokens",
      tone: "warn",
      reason: "It is too unlikely to be needed, for its length.",
    },
    out_of_budget: {
      label: "Did not fit",
      tone: "warn",
      reason: "It was wanted, but better passages had left too little room.",
    },
  },
  (name) => ({ label: spaced(name), reason: "" }),
);

export const jobName = lookUp(
  {
    index: "Keyword index",
    embed_user: "Meaning of the user's turns",
    embed_rest: "Meaning of the other turns",
    link: "Names for the graph",
    distil: "Memories",
    summarise: "Summaries",
    resummarise: "Summaries after a deletion",
    wrap_up: "Summaries of whole sessions",
    summarise_user: "Summary across sessions",
    index_memories: "Keyword index of memories",
    embed_memories: "Meaning of memories",
    profile: "Profile",
  },
  spaced,
);
