"""One chat turn through the proxy: match the resent history, build the prompt, relay it, store the reply."""
