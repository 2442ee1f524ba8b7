/** What every adapter does for one conversation, in a way that lets the agent go on while the server is down. */

import type { Client } from "./client.js";
import { LongthreadError, UnavailableError } from "./errors.js";
import { TOOLS } from "./generated/operations.js";

export type Part = { type: string; text?: string; image_url?: { url: string } };
export type ToolCall = { id: string; type: "function"; function: { name: string; arguments: string } };
export type ChatMessage = {
  role: "system" | "user" | "assistant" | "tool";
  content?: string | Part[] | null;
  tool_calls?: ToolCall[];
  tool_call_id?: string;
};

export interface Scope {
  userId: string;
  /** Without one, the session is recognised from the history. */
  sessionId?: string;
  project?: string;
  /** The most tokens for the prompt and the tools. The default is 32,000. */
  budget?: number;
  /** The memory's tools that the model is offered. */
  tools?: readonly (keyof typeof TOOLS)[];
  /** Is told when the server is down. The default is `console.warn`. */
  warn?: (message: string) => void;
}

/** Converts between a framework's messages and those of OpenAI's chat API. */
export interface Dialect<Message> {
  /** A message that has no such form is not stored, and stays in the prompt with the one before it. */
  toChat(message: Message): ChatMessage | undefined;
  /** `toolName` is given with a tool's result. */
  fromChat(message: ChatMessage, toolName: string): Message;
}

type Write = { conversation: Conversation; messages: ChatMessage[] };

const MOST_WAITING = 1000;
const unsent = new WeakMap<Client, Map<string, Write[]>>();

export class Conversation {
  readonly #unsent: Map<string, Write[]>;
  readonly #key: string;

  constructor(
    private readonly memory: Client,
    private readonly scope: Scope,
  ) {
    unsent.set(memory, (this.#unsent = unsent.get(memory) ?? new Map()));
    this.#key = JSON.stringify([scope.userId, scope.sessionId]);
  }

  /** The name, description and parameters of each tool that the model is offered. */
  get tools() {
    return this.scope.tools?.map((name) => TOOLS[name]) ?? Object.values(TOOLS);
  }

  /** Stores what is new in the history, and gives what the model should see, or nothing if the server is down. */
  async prompt<Message>(history: Message[], dialect: Dialect<Message>, tools: object[] = []) {
    const [messages, originals, opening]: [ChatMessage[], Message[][], Message[]] = [[], [], []];
    for (const message of history) {
      const converted = dialect.toChat(message);
      if (converted) {
        messages.push(converted);
        originals.push([]);
      }
      (originals.at(-1) ?? opening).push(message);
    }
    const options = { tools: tools as any[], budget: this.scope.budget, alternating: false };
    const prompt = await this.#attempt(() => this.memory.prompt({ ...this.#fields(messages), ...options }));
    if (!prompt) return undefined;
    const names = new Map<string | undefined, string>();
    const shown = (prompt.messages as ChatMessage[]).flatMap((message, at) => {
      for (const call of message.tool_calls ?? []) names.set(call.id, call.function.name);
      return originals[prompt.origins[at] ?? -1] ?? [dialect.fromChat(message, names.get(message.tool_call_id) ?? "")];
    });
    return { messages: [...opening, ...shown], tokens: prompt.tokens };
  }

  /** Stores what is new in the history, now or else after the next call that reaches the server. */
  async sync<Message>(history: Message[], dialect: Dialect<Message>): Promise<void> {
    const messages = history.flatMap((message) => dialect.toChat(message) ?? []);
    const repeats = (write: Write) =>
      JSON.stringify(write.messages) === JSON.stringify(messages.slice(0, write.messages.length));
    const waiting = (this.#unsent.get(this.#key) ?? []).filter((write) => !repeats(write));
    this.#unsent.set(this.#key, [...waiting, { conversation: this, messages }]);
    await this.#attempt(async () => {});
    if (this.#unsent.size > MOST_WAITING && this.#unsent.delete(this.#unsent.keys().next().value!)) {
      this.#warn(`More than ${MOST_WAITING} conversations wait for the server, so the oldest was dropped.`);
    }
  }

  async callTool(name: string, given: unknown): Promise<string> {
    const { userId: user_id, project } = this.scope;
    const call = { user_id, project, name, arguments: given as any, offered: this.tools.map((tool) => tool.name) };
    const result = await this.#attempt(() => this.memory.callTool(call));
    return result?.content ?? "The memory cannot be reached now. Go on without it.";
  }

  #fields(messages: ChatMessage[]) {
    const { userId: user_id, sessionId: session_id, project } = this.scope;
    return { user_id, session_id, project, messages, memory_tools: this.tools.map((tool) => tool.name) };
  }

  async #attempt<T>(call: () => Promise<T>): Promise<T | undefined> {
    let result: T | undefined;
    try {
      await this.#sendUnsent(this.#key);
      result = await call();
      for (const other of [...this.#unsent.keys()]) await this.#sendUnsent(other);
    } catch (error) {
      if (!(error instanceof UnavailableError)) throw error;
      this.#warn(`The agent goes on without its memory, and its turns will be stored later. ${error.message}`);
    }
    return result;
  }

  async #sendUnsent(key: string): Promise<void> {
    const writes = this.#unsent.get(key) ?? [];
    this.#unsent.delete(key);
    for (const [at, { conversation, messages }] of writes.entries()) {
      try {
        await this.memory.sync(conversation.#fields(messages));
      } catch (error) {
        if (error instanceof UnavailableError || !(error instanceof LongthreadError)) {
          this.#unsent.set(key, [...writes.slice(at), ...(this.#unsent.get(key) ?? [])]);
          throw error;
        }
        // Sending it again would not help, and the reply is paid for.
        this.#warn(`A turn was not stored. ${error.message}`);
      }
    }
  }

  #warn(message: string): void {
    (this.scope.warn ?? console.warn)(`longthread: ${message}`);
  }
}

export function partsOf({ content }: ChatMessage): Part[] {
  return Array.isArray(content) ? content : content ? [{ type: "text", text: content }] : [];
}

/** Text alone is stored as a string. */
export function contentOf(parts: Part[]): string | Part[] {
  return parts.every((part) => part.type === "text") ? parts.map((part) => part.text).join("\n") : parts;
}

export function toolCall(id: string, name: string, input: unknown): ToolCall {
  return { id, type: "function", function: { name, arguments: JSON.stringify(input ?? {}) } };
}

/** Gives the media type and the base64 data of an image that a part embeds. */
export function embeddedImage(part: Part): { mediaType: string; data: string } | undefined {
  const found = /^data:([^;,]+);base64,/.exec(part.image_url?.url ?? "");
  return found ? { mediaType: found[1], data: part.image_url!.url.slice(found[0].length) } : undefined;
}
