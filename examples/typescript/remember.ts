// Stores a turn, a memory and a task's state, then builds a context. Every type comes from the server's /openapi.json.
import createClient from "openapi-fetch";
import type { components, paths } from "./build/longthread.js";

const key = process.env.LONGTHREAD_API_KEY;
const api = createClient<paths>({
  baseUrl: process.env.LONGTHREAD_URL ?? "http://127.0.0.1:8765",
  headers: key ? { Authorization: `Bearer ${key}` } : {},
});

async function must<T>(call: Promise<{ data?: T; error?: components["schemas"]["ErrorBody"] }>): Promise<T> {
  const { data, error } = await call;
  if (data === undefined) throw new Error(error?.error.message);
  return data;
}

const user = { user_id: "ana" };
const monday = { path: { ...user, session_id: "monday" } };

await must(
  api.POST("/v1/users/{user_id}/sessions/{session_id}/messages", {
    params: monday,
    body: { messages: [{ id: "key", role: "user", content: "The spare key is under the blue pot." }] },
  }),
);
await must(
  api.PUT("/v1/users/{user_id}/memories/{key}", {
    params: { path: { ...user, key: "diet" } },
    body: { value: "Allergic to peanuts", pinned: true },
  }),
);
const state = await must(
  api.PATCH("/v1/users/{user_id}/sessions/{session_id}/state", { params: monday, body: { goal: "Move house" } }),
);
console.log(`Goal: ${state.goal}, with ${state.plan.length} steps planned`);

const page = await must(api.GET("/v1/users/{user_id}/sessions/{session_id}/messages", { params: monday }));
for (const message of page.messages) console.log(`Stored ${message.id.toUpperCase()} from the ${message.role}`);

const context = await must(
  api.POST("/v1/users/{user_id}/context", {
    params: { path: user },
    body: { input: "Where is the spare key?", budget: 2000 },
  }),
);
for (const passage of context.passages) console.log(`Recalled from ${passage.session_id}: ${passage.text}`);
console.log(`${context.messages.length} messages, ${context.tokens} tokens`);
