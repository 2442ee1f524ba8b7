// Offers a user's sessions by their titles.

import { everything } from "../api.js";
import { day, shorten } from "../format.js";
import { option } from "../parts.js";

export const lastActive = (session) => session.last_message_at ?? session.created_at;

export async function newestFirst(api, project) {
  const sessions = (await everything(api, "sessions", { project })).reverse();
  return sessions.sort((a, b) => Date.parse(lastActive(b)) - Date.parse(lastActive(a)));
}

export const sessionOptions = (sessions, chosen) =>
  sessions.map((each) => option(each.id, `${shorten(each.title || each.id, 60)} · ${day(lastActive(each))}`, chosen));
