/** An OpenClaw plugin: a context engine, and tools. */

import { Client } from "./client.js";
import type { Dialect, Part, Scope } from "./conversation.js";
import { contentOf, Conversation, embeddedImage, partsOf, toolCall } from "./conversation.js";
import { TOOLS } from "./generated/operations.js";
import { parsed } from "./transport.js";

// OpenClaw's own types would make its whole package a dependency, so these name only what is used.
type Block = { type: string; [field: string]: any };
type Message = { role: string; content?: string | Block[]; longthread?: true; [field: string]: any };
type Place = { sessionId?: string; sessionKey?: string };
type Config = { url?: string; apiKey?: string; user?: string; project?: string; budget?: number };
interface Api {
  pluginConfig?: Config;
  logger: { warn(message: string): void };
  registerContextEngine(id: string, factory: () => object): void;
  registerTool(factory: (place: Place) => object[], options: { names: readonly string[] }): void;
}

const SDK = "openclaw/plugin-sdk/core";
const PEER = /^agent:[^:]+:((?:.+:)?(?:direct|dm|group|channel):.+?)(?::(?:thread|topic):.*)?$/;

export default function register(api: Api): void {
  const config = api.pluginConfig ?? {};
  const memory = new Client(config.url ?? process.env.LONGTHREAD_URL, { apiKey: config.apiKey });
  const warn = (message: string) => api.logger.warn(message);

  /** Each peer and each group that has a session of its own is a user. A subagent could be anybody's, so it has none. */
  function conversationAt({ sessionId, sessionKey = "" }: Place, budget?: number): Conversation | undefined {
    const userId = PEER.exec(sessionKey)?.[1] ?? config.user ?? "me";
    const scope: Scope = { userId, sessionId, project: config.project, budget, warn };
    return sessionKey.includes(":subagent:") ? undefined : new Conversation(memory, scope);
  }

  api.registerContextEngine("longthread", () => {
    // OpenClaw makes an engine for each turn.
    let opening: { prompt: string; history: Message[] } | undefined;
    return {
      info: {
        id: "longthread",
        name: "Longthread",
        transcriptSemantics: {
          currentTurnFence: "before-current-turn-entry-v1",
          turnAdvancementIdempotency: "atomic-idempotent-v1",
        },
      },

      ingest: async () => ({ ingested: false }),

      async assemble(turn: Place & { messages: Message[]; prompt?: string; tokenBudget?: number }) {
        const estimatedTokens = Math.ceil(JSON.stringify(turn.messages).length / 4);
        const unchanged = { messages: turn.messages, estimatedTokens };
        // In a tool loop, OpenClaw hands back what was assembled at the start of the turn.
        if (!turn.prompt || turn.messages.some((message) => message.longthread)) return unchanged;
        opening ??= { prompt: turn.prompt, history: turn.messages };
        // When it tries again, the messages have the input, and the prompt is its own request to go on.
        const asks = turn.prompt === opening.prompt;
        const history = asks ? [...turn.messages, { role: "user", content: turn.prompt }] : turn.messages;
        const budget = Math.min(config.budget ?? 32_000, turn.tokenBudget ?? Infinity);
        // An engine that throws is switched off until the gateway restarts.
        const prompt = await conversationAt(turn, budget)
          ?.prompt(history, dialectOf())
          .catch((error) => warn(`longthread: ${error.message}`));
        if (!prompt) return unchanged;
        // OpenClaw appends the input itself.
        const shown = asks ? prompt.messages.slice(0, -1) : prompt.messages;
        return { messages: shown.map((message) => ({ ...message, longthread: true })), estimatedTokens: prompt.tokens };
      },

      async commitTurn(turn: Place & { messages: Message[]; isHeartbeat?: boolean }) {
        const history = [...(opening?.history ?? []), ...turn.messages];
        opening = undefined;
        if (!turn.isHeartbeat) await conversationAt(turn)?.sync(history, dialectOf());
        return { status: "committed" };
      },

      /** An engine never sees the turn under way, so OpenClaw's own compaction handles one that overflows. */
      compact: async (params: object) => (await import(SDK)).delegateCompactionToRuntime(params),
    };
  });

  api.registerTool(
    (place) => {
      const conversation = conversationAt(place);
      return (conversation?.tools ?? []).map((tool) => ({
        ...tool,
        label: tool.name,
        async execute(_id: string, given: unknown) {
          return { content: [{ type: "text", text: await conversation!.callTool(tool.name, given) }], details: {} };
        },
      }));
    },
    { names: Object.keys(TOOLS) },
  );
}

/** OpenClaw rewrites the ids of calls for each provider, so a call is stored under its message's time and its place. */
function dialectOf(): Dialect<Message> {
  const [storedIds, ownIds] = [new Map<string, string>(), new Map<string | undefined, string>()];
  const ownId = (id?: string) => ownIds.get(id) ?? id;
  return {
    toChat({ role, content = "", toolCallId, stopReason, timestamp }) {
      const blocks = typeof content === "string" ? [{ type: "text", text: content } as Block] : content;
      const said = contentOf(blocks.flatMap(asPart));
      if (role === "user") return { role, content: said };
      if (role === "toolResult") return { role: "tool", tool_call_id: storedIds.get(toolCallId), content: said };
      if (role !== "assistant" || stopReason === "error" || stopReason === "aborted") return undefined;
      const made = blocks.filter(({ type }) => type === "toolCall");
      const tool_calls = made.map((call, place) => {
        const id = `call${timestamp}n${place}`;
        storedIds.set(call.id, id);
        ownIds.set(id, call.id);
        return toolCall(id, call.name, call.arguments);
      });
      if (tool_calls.length) return { role, content: said || null, tool_calls };
      return said ? { role, content: said } : undefined;
    },

    fromChat(message, toolName) {
      const content = partsOf(message).map(asBlock);
      if (message.role === "tool") {
        return { role: "toolResult", toolCallId: ownId(message.tool_call_id), toolName, content, isError: false };
      }
      if (message.role !== "assistant") return { role: "user", content };
      for (const { id, function: called } of message.tool_calls ?? []) {
        content.push({ type: "toolCall", id: ownId(id), name: called.name, arguments: parsed(called.arguments) ?? {} });
      }
      const none = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
      const usage = { ...none, totalTokens: 0, cost: { ...none, total: 0 } };
      return { role: "assistant", content, usage, stopReason: message.tool_calls ? "toolUse" : "stop" };
    },
  };
}

function asPart({ type, text, mimeType, data }: Block): Part[] {
  if (type === "image") return [{ type: "image_url", image_url: { url: `data:${mimeType};base64,${data}` } }];
  return type === "text" && text ? [{ type, text }] : [];
}

function asBlock(part: Part): Block {
  const image = embeddedImage(part);
  if (image) return { type: "image", mimeType: image.mediaType, data: image.data };
  return { type: "text", text: part.text ?? `[${part.type}]` };
}
