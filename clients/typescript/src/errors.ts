/** The errors of the Python library, under the same names. */

export class LongthreadError extends Error {
  /** `field` names the argument that is at fault, if one is. */
  constructor(
    message: string,
    readonly field: string | null = null,
  ) {
    super(message);
    this.name = new.target.name;
  }
}

export class ConfigurationError extends LongthreadError {}
export class InvalidInputError extends LongthreadError {}
export class BudgetTooSmallError extends InvalidInputError {}
export class ForbiddenError extends LongthreadError {}
export class NotFoundError extends LongthreadError {}
export class UnavailableError extends LongthreadError {}

export class ConflictError extends LongthreadError {
  /** `ids` are those of the messages that are stored with other content. */
  constructor(
    message: string,
    field: string | null = null,
    readonly ids: string[] = [],
  ) {
    super(message, field);
  }
}
