"""Files to messages: bytes, text, records, conversations. It knows no store and no worker."""
