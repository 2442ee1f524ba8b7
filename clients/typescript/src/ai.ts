/** Memory for the Vercel AI SDK: a language model middleware, and tools. Both are cheap, so make them for each call. */

import { createHash } from "node:crypto";

import { jsonSchema, type LanguageModelMiddleware, tool, type ToolSet } from "ai";

import type { Client } from "./client.js";
import type { ChatMessage, Dialect, Part, Scope } from "./conversation.js";
import { contentOf, Conversation, embeddedImage, partsOf, toolCall } from "./conversation.js";
import { parsed } from "./transport.js";

type Params = Parameters<NonNullable<LanguageModelMiddleware["wrapGenerate"]>>[0]["params"];
type Message = Params["prompt"][number];
type Piece = { type: string; [field: string]: any };

/** Stores each turn, and gives the model a prompt that is within the budget and holds what the input recalls. */
export function longthreadMiddleware(memory: Client, scope: Scope): LanguageModelMiddleware {
  const conversation = new Conversation(memory, scope);

  async function withMemory(params: Params): Promise<Params> {
    const prompt = await conversation.prompt(params.prompt.flatMap(split), dialect, params.tools);
    return { ...params, prompt: stillBound(prompt ? joined(prompt.messages) : params.prompt) };
  }

  function store(params: Params, reply: Piece[]): Promise<void> {
    const content = reply.map((part) => (part.type === "tool-call" ? { ...part, input: parsed(part.input) } : part));
    return conversation.sync([...params.prompt.flatMap(split), { role: "assistant", content } as Message], dialect);
  }

  return {
    specificationVersion: "v4",

    async wrapGenerate({ model, params }) {
      const result = await model.doGenerate(await withMemory(params));
      await store(params, result.content);
      return result;
    },

    async wrapStream({ model, params }) {
      const result = await model.doStream(await withMemory(params));
      const reply: Piece[] = [];
      let failed = false;
      const watched = new TransformStream({
        async transform(part: Piece, controller) {
          failed ||= part.type === "error";
          if (part.type === "text-start") reply.push({ type: "text", id: part.id, text: "" });
          if (part.type === "text-delta") (reply.findLast(({ id }) => id === part.id) ?? { text: "" }).text += part.delta;
          if (part.type === "tool-call") reply.push(part);
          // A reply that breaks off is not stored.
          if (part.type === "finish" && !failed && part.finishReason.unified !== "error") await store(params, reply);
          controller.enqueue(part);
        },
      });
      return { ...result, stream: result.stream.pipeThrough(watched) };
    },
  };
}

/** The tools by which a model searches and corrects the memory of this user. */
export function longthreadTools(memory: Client, scope: Scope): ToolSet {
  const conversation = new Conversation(memory, scope);
  const tools = conversation.tools.map(({ name, description, parameters }) => {
    const execute = (input: unknown) => conversation.callTool(name, input);
    return [name, tool({ description, inputSchema: jsonSchema(parameters as object), execute })];
  });
  return Object.fromEntries(tools);
}

const dialect: Dialect<Message> = {
  toChat(message) {
    if (message.role === "system") return { role: "system", content: message.content };
    const pieces: Piece[] = message.content;
    if (message.role === "user") return { role: "user", content: contentOf(pieces.flatMap(asPart)) };
    if (message.role === "tool") {
      const [{ type, toolCallId, output }] = pieces;
      return type === "tool-result" ? { role: "tool", tool_call_id: toolCallId, content: resultOf(output) } : undefined;
    }
    const content = contentOf(pieces.filter(({ type, text }) => type === "text" && text).flatMap(asPart));
    const made = pieces.filter(({ type, providerExecuted }) => type === "tool-call" && !providerExecuted);
    const tool_calls = made.map((call) => toolCall(call.toolCallId, call.toolName, call.input));
    if (tool_calls.length) return { role: "assistant", content: content || null, tool_calls };
    return content ? { role: "assistant", content } : undefined;
  },

  fromChat(message: ChatMessage, toolName) {
    const text = partsOf(message).map((part) => part.text ?? `[${part.type}]`);
    if (message.role === "tool") {
      const output = { type: "text", value: text.join("\n") } as const;
      return { role: "tool", content: [{ type: "tool-result", toolCallId: message.tool_call_id!, toolName, output }] };
    }
    if (message.role === "system") return { role: "system", content: text.join("\n") };
    const calls = (message.tool_calls ?? []).map(({ id, function: called }) => {
      return { type: "tool-call", toolCallId: id, toolName: called.name, input: parsed(called.arguments) ?? {} };
    });
    return { role: message.role, content: [...partsOf(message).map(asPiece), ...calls] } as Message;
  },
};

/** The SDK keeps the results of a step in one message, and the chat API has one for each. */
function split(message: Message): Message[] {
  return message.role === "tool" ? message.content.map((part) => ({ ...message, content: [part] })) : [message];
}

function joined(messages: Message[]): Message[] {
  const turns: Message[] = [];
  for (const message of messages) {
    const joins = message.role !== "system" && turns.at(-1)?.role === message.role;
    turns.push(joins ? ({ ...message, content: [...turns.pop()!.content, ...message.content] } as Message) : message);
  }
  return turns;
}

const sentPrompts = new Set<string>();

/** Anthropic refuses a thinking block once anything before it has changed, so such a block is left out. */
function stillBound(messages: Message[]): Message[] {
  const prefix = createHash("sha256");
  const isThinking = (part: Piece) => part.type === "reasoning" && part.providerOptions?.anthropic;
  const kept = messages.map((message) => {
    if (message.role === "assistant" && !sentPrompts.has(prefix.copy().digest("hex"))) {
      message = { ...message, content: message.content.filter((part) => !isThinking(part)) };
    }
    prefix.update(JSON.stringify(message.content));
    return message;
  });
  sentPrompts.add(prefix.digest("hex"));
  if (sentPrompts.size > 10_000) sentPrompts.delete(sentPrompts.values().next().value!);
  return kept;
}

function asPart({ type, text, data, mediaType, filename }: Piece): Part[] {
  if (type !== "file") return type === "text" ? [{ type, text }] : [];
  if (!mediaType.startsWith("image") || !["url", "data"].includes(data.type)) {
    return [{ type: "text", text: data.text ?? `[file: ${filename ?? mediaType}]` }];
  }
  const base64 = (bytes: string | Uint8Array) => (typeof bytes === "string" ? bytes : Buffer.from(bytes).toString("base64"));
  const url = data.type === "url" ? String(data.url) : `data:${mediaType};base64,${base64(data.data)}`;
  return [{ type: "image_url", image_url: { url } }];
}

function asPiece(part: Part): Piece {
  const image = embeddedImage(part);
  if (image) return { type: "file", mediaType: image.mediaType, data: { type: "data", data: image.data } };
  return { type: "text", text: part.text ?? `[${part.image_url?.url ?? part.type}]` };
}

function resultOf({ type, value, reason }: Piece): string | Part[] {
  if (type === "content") return contentOf(value.flatMap(asPart));
  if (type === "execution-denied") return reason ?? "The call was denied.";
  return type.endsWith("json") ? JSON.stringify(value) : value;
}
