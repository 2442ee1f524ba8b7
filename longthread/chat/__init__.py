"""The memory's side of a chat whose client resends its history: store what is new, and build the prompt."""
