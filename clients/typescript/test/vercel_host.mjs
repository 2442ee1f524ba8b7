// Runs the Vercel AI SDK for tests/adapters. Each line of input is a turn, and each line of output a reply.
import { readFile } from "node:fs/promises";
import { createInterface } from "node:readline";

import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { generateText, isStepCount, jsonSchema, streamText, tool, wrapLanguageModel } from "ai";
import { Client } from "longthread";
import { longthreadMiddleware, longthreadTools } from "longthread/ai";

const memory = new Client(process.env.LONGTHREAD_URL, { retries: 0 });
const model = createOpenAICompatible({ name: "fake", baseURL: process.env.MODEL_URL })("fake");
const read_file = tool({
  inputSchema: jsonSchema({ type: "object", properties: { path: { type: "string" } } }),
  execute: ({ path }) => readFile(path, "utf8"),
});
const histories = {};

for await (const line of createInterface({ input: process.stdin })) {
  const { text, user, session, project, stream } = JSON.parse(line);
  const scope = { userId: user, sessionId: session, project: project ?? undefined, budget: Number(process.env.BUDGET) };
  const messages = (histories[`${user} ${session}`] ??= []);
  messages.push({ role: "user", content: text });
  const result = await (stream ? streamText : generateText)({
    model: wrapLanguageModel({ model, middleware: longthreadMiddleware(memory, scope) }),
    tools: { read_file, ...longthreadTools(memory, scope) },
    instructions: "Be brief.",
    messages,
    stopWhen: isStepCount(50),
  });
  messages.push(...(await result.responseMessages));
  console.log(JSON.stringify(await result.text));
}
