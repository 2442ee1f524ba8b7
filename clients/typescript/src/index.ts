export { Client, type ClientOptions, type Schemas } from "./client.js";
export { Conversation, type Dialect, type Scope } from "./conversation.js";
export * from "./errors.js";
export { TOOLS } from "./generated/operations.js";
export type { components, operations, paths } from "./generated/schema.js";
