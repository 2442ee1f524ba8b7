"""An adapter for each protocol: a request to messages in the chat shape and back, and the reply. No I/O."""
