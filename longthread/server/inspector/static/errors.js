// Puts the API's errors, which name fields and are written for programmers, into the page's words.

const LABELS = {
  about: "The subject",
  agent_id: "The agent",
  also_from: "The other user",
  budget: "The budget",
  content: "The text",
  date_order: "“Date order”",
  encoding: "“Encoding”",
  expected: "What you expected",
  filters: "The metadata filter",
  human: "“Speakers who are the user”",
  now: "“Asked at”",
  query: "The search",
  session_id: "The session's id",
  timezone: "“Time zone”",
  user_id: "The user's id",
  body: "What was sent",
};
const GONE = {
  around: "message",
  message_id: "message",
  session_id: "session",
  key: "memory",
  request_id: "request to forget",
  version: "version",
};
const PREDICATE = /^(?:(?:Input|String|Value|List) )?((?:must|should|is|has|cannot|may)\b.*)/s;

export class ApiError extends Error {
  constructor(status, message, field) {
    super(message);
    Object.assign(this, { status, field });
  }
}

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.!?]$/.test(text) ? "" : ".");

export function errorOf(status, { message, field }) {
  const [name] = (field ?? "").replace(/^request\./, "").split(/[.[]/);
  if (status === 404 && Object.hasOwn(GONE, name)) {
    return new ApiError(status, `This ${GONE[name]} is not there. It may have been deleted.`, name);
  }
  const cause = field && message.startsWith(`${field}: `) ? message.slice(field.length + 2) : message;
  const label = Object.hasOwn(LABELS, name) ? LABELS[name] : `The ${name.replaceAll("_", " ")}`;
  return new ApiError(status, sentence(name ? cause.replace(PREDICATE, (_, rest) => `${label} ${rest}`) : cause), name);
}

/** For `catch`: what is not there counts as null. */
export const orNull = (error) => (error.status === 404 ? null : Promise.reject(error));
