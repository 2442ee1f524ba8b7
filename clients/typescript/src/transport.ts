/** One call to the server, with the retries and the errors of the Python client. */

import * as errors from "./errors.js";

export interface ClientOptions {
  /** The default is LONGTHREAD_API_KEY. */
  apiKey?: string;
  /** The seconds that each try may take. The default is 120. */
  timeout?: number;
  /** The default is 3. */
  retries?: number;
}

export interface Call {
  verb: string;
  path: string;
  body?: unknown;
  /** If it is not, it is sent again only when the server certainly did not act on it. */
  idempotent: boolean;
}

const PASSING = [408, 502, 503, 504];
const NEVER_SENT = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "ENETUNREACH", "UND_ERR_CONNECT_TIMEOUT"];
const LONGEST_RETRY_AFTER = 60;

interface Failure {
  error: errors.LongthreadError;
  /** The same call may work later. */
  passing: boolean;
  /** The server certainly did not act on the call. */
  untouched: boolean;
  retryAfter: number;
}

export class Transport {
  readonly #url: string;
  readonly #headers: Record<string, string> = { "Content-Type": "application/json" };

  constructor(
    url: string,
    private readonly options: Omit<ClientOptions, "apiKey">,
    apiKey: string | undefined,
  ) {
    const whole = url.includes("://") ? url : `http://${url}`;
    const address = URL.canParse(whole) ? new URL(whole) : undefined;
    if (!address || !["http:", "https:"].includes(address.protocol) || address.username) {
      throw new errors.ConfigurationError("url: must be a server's address, such as http://127.0.0.1:8765", "url");
    }
    const key = (apiKey ?? globalThis.process?.env.LONGTHREAD_API_KEY ?? "").trim();
    if (!/^[ -~]*$/.test(key)) {
      throw new errors.ConfigurationError("apiKey: must be one line of ASCII. Check LONGTHREAD_API_KEY.", "apiKey");
    }
    if (key) this.#headers.Authorization = `Bearer ${key}`;
    this.#url = address.href.replace(/\/+$/, "");
  }

  async send(call: Call): Promise<any> {
    const body = call.body === undefined ? undefined : JSON.stringify(call.body);
    for (let tried = 0; ; tried++) {
      const outcome = await this.#try(call, body);
      if ("answer" in outcome) return outcome.answer;
      const { error, passing, untouched, retryAfter } = outcome;
      const safe = untouched || (passing && call.idempotent);
      if (!safe && passing) {
        const doubt = "The write may have been applied: read it back before you repeat it.";
        throw new errors.UnavailableError(`${error.message} ${doubt}`);
      }
      if (!safe || tried >= (this.options.retries ?? 3) || retryAfter > LONGEST_RETRY_AFTER) throw error;
      const backoff = Math.min(0.125 * (2 ** tried + Math.random()), 8);
      await new Promise((resolve) => setTimeout(resolve, 1000 * Math.max(retryAfter, backoff)));
    }
  }

  async #try(call: Call, body: string | undefined): Promise<{ answer: unknown } | Failure> {
    let response: Response, text: string;
    try {
      const signal = AbortSignal.timeout(Math.ceil(1000 * (this.options.timeout ?? 120)));
      const request = { method: call.verb, headers: this.#headers, body, signal, redirect: "manual" } as const;
      response = await fetch(this.#url + call.path, request);
      text = await response.text();
    } catch (failure: any) {
      const advice = "Check the URL, or start the server with `longthread serve`.";
      const cause = failure.cause?.code ?? failure.cause?.message ?? failure.message;
      const error = new errors.UnavailableError(`Cannot reach ${this.#url}: ${cause}. ${advice}`);
      return { error, passing: true, untouched: NEVER_SENT.includes(cause), retryAfter: 0 };
    }
    const { status } = response;
    const answer = parsed(text);
    if (response.ok && answer !== undefined) return { answer };
    const header = response.headers.get("retry-after") ?? "";
    const retryAfter = Number(header) || (Date.parse(header) - Date.now()) / 1000 || 0;
    const error = this.#error(status, answer?.error);
    return { error, passing: PASSING.includes(status), untouched: status === 429, retryAfter };
  }

  #error(status: number, problem?: { message?: unknown; field?: string | null; ids?: string[] }) {
    if (typeof problem?.message !== "string" || problem.field === undefined) {
      const cause = `${this.#url} answered with status ${status}, and not as Longthread does. Check the URL.`;
      return new errors.UnavailableError(cause);
    }
    const { message, field } = problem;
    if (status === 401) {
      return new errors.ForbiddenError(`${this.#url} needs a valid key. Set LONGTHREAD_API_KEY.`, field);
    }
    if (status === 404 && field === null) {
      return new errors.UnavailableError(`${this.#url} has no such route. Leave /v1 out of the URL, or upgrade.`);
    }
    if (status === 403) return new errors.ForbiddenError(message, field);
    if (status === 404) return new errors.NotFoundError(message, field);
    if (status === 409) return new errors.ConflictError(message, field, problem.ids);
    if (![400, 413, 422].includes(status)) return new errors.UnavailableError(message, field);
    return new (field === "budget" ? errors.BudgetTooSmallError : errors.InvalidInputError)(message, field);
  }
}

export function parsed(text: string): any {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
