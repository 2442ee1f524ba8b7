// Uses the packed client against a real server, for tests/client/test_distributions.py.
import assert from "node:assert/strict";

import { BudgetTooSmallError, Client, ConflictError, InvalidInputError, NotFoundError, UnavailableError } from "longthread";

const memory = new Client(process.env.LONGTHREAD_URL);
const at = { user_id: "ana/安娜", session_id: "a?b" };
const message = { id: "key", role: "user", content: "The spare key is under the blue pot." } as const;

assert.equal((await memory.add({ ...at, messages: [message] })).added, 1);
const item = { type: "function_call", id: "fc_1", call_id: "c", name: "look", arguments: "{}" };
assert.deepEqual((await memory.add({ ...at, messages: [item] })).ids, ["fc_1"]);
const page = await memory.messages({ ...at, limit: 1 });
assert.deepEqual([page.messages.map(({ id }) => id), typeof page.next_cursor], [["key"], "string"]);
const context = await memory.context({ user_id: at.user_id, input: "Where is the spare key?" });
assert.equal(context.passages[0].text, message.content);
assert.equal((await memory.state.update({ ...at, goal: "Move house" })).goal, "Move house");
assert.deepEqual((await memory.users()).users.length, 1);

await assert.rejects(memory.add({ ...at, messages: [{ ...message, content: "Other." }] }), { ids: ["key"] });
await assert.rejects(memory.state.update({ ...at, goal: "Stay", version: 9 }), ConflictError);
await assert.rejects(memory.memories.recall({ user_id: at.user_id, key: "none" }), NotFoundError);
await assert.rejects(memory.context({ user_id: "ana", input: "Hello there.", budget: 1 }), BudgetTooSmallError);
await assert.rejects(memory.deleteSession({ ...at, session_id: ".." }), InvalidInputError);
// @ts-expect-error The types know that a role is one of a few.
await assert.rejects(memory.add({ ...at, messages: [{ role: "wizard", content: "x" }] }), InvalidInputError);

// The server loses its first answer on each of this user's routes.
await memory.add({ user_id: "lossy", session_id: "s", messages: [{ role: "user", content: "Once." }] });
await assert.rejects(memory.memories.remember({ user_id: "lossy", key: "tea", value: "Oolong" }), /may have been applied/);
await assert.rejects(new Client(`${process.env.LONGTHREAD_URL}/v1`).status({ user_id: "ana" }), UnavailableError);
