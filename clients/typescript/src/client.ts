/** A client with one typed method for each operation of the API. */

import { InvalidInputError } from "./errors.js";
import { OPERATIONS } from "./generated/operations.js";
import type { components, operations } from "./generated/schema.js";
import { type ClientOptions, Transport } from "./transport.js";

export type { ClientOptions };
export type Schemas = components["schemas"];

type Name = keyof typeof OPERATIONS;
type Json<T> = T extends { content: { "application/json": infer Body } } ? Body : never;
type OrNothing<T> = [NonNullable<T>] extends [never] ? unknown : NonNullable<T>;
type Arguments<O extends operations[keyof operations]> = OrNothing<O["parameters"]["path"]> &
  OrNothing<O["parameters"]["query"]> &
  OrNothing<Json<O["requestBody"]>>;
type Answer<O> = O extends { responses: infer R } ? Json<R[keyof R & (200 | 201)]> : never;
type Method<N extends Name, O extends operations[keyof operations] = operations[(typeof OPERATIONS)[N]["id"]]> = (
  ...given: {} extends Arguments<O> ? [Arguments<O>?] : [Arguments<O>]
) => Promise<Answer<O>>;
type Namespace<Space> = { [N in Name as N extends `${Space & string}.${infer Rest}` ? Rest : never]: Method<N> };
type Methods = {
  [N in Name as N extends `${infer Space}.${string}` ? Space : N]: N extends `${infer Space}.${string}`
    ? Namespace<Space>
    : Method<N>;
};

export interface Client extends Methods {}

/**
 * A running server. Its methods have the Python client's names in camel case, as in `memory.memories.remember`.
 * Each takes the fields of the route's path, query and body in one object, and gives the route's answer.
 */
export class Client {
  constructor(url = "http://127.0.0.1:8765", { apiKey, ...options }: ClientOptions = {}) {
    const transport = new Transport(url, options, apiKey);
    for (const name of Object.keys(OPERATIONS) as Name[]) {
      const [first, second] = name.split(".");
      const method = (given = {}) => (name === "add" ? add : send)(transport, name, given);
      Object.assign(second ? ((this as any)[first] ??= {}) : this, { [second ?? first]: method });
    }
  }
}

async function send(transport: Transport, name: Name, given: object, idempotent: boolean = OPERATIONS[name].idempotent) {
  const { verb, path: template, query: inQuery, hasBody } = OPERATIONS[name];
  const rest: Record<string, unknown> = { ...given };
  const path = template.replace(/\{(\w+)\}/g, (_, field) => segment(field, take(rest, field)));
  const query = new URLSearchParams();
  for (const field of hasBody ? inQuery : Object.keys(rest)) {
    for (const value of [take(rest, field) ?? []].flat()) query.append(field, asText(value));
  }
  return transport.send({ verb, path: query.size ? `${path}?${query}` : path, body: hasBody ? rest : undefined, idempotent });
}

/** Messages have ids from the first try on, so that a retry cannot store one twice. An item's id is its provider's. */
function add(transport: Transport, name: Name, given: { messages?: any[] }) {
  const withId = (each: any) => (each?.type ? each : { ...each, id: each?.id ?? crypto.randomUUID() });
  const messages = given.messages?.map?.(withId);
  return send(transport, name, { ...given, messages }, !messages?.some((each) => !each.id));
}

function asText(value: unknown): string {
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

function take(fields: Record<string, unknown>, name: string): unknown {
  const value = fields[name];
  delete fields[name];
  return value;
}

/** `fetch` resolves "." and ".." however they are encoded, which would send the call to another route. */
function segment(field: string, value: unknown): string {
  const text = String(value ?? "");
  if (/^\.{0,2}$|\p{Surrogate}/u.test(text)) {
    throw new InvalidInputError(`${field}: must be text that is well formed, and not empty, "." or ".."`, field);
  }
  return encodeURIComponent(text);
}
