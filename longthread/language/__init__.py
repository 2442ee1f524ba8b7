"""Pure functions of text: tokens, terms, dates, entities and facts."""
