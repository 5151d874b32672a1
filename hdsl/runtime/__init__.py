"""One live episode: of hdsl's own agent, or of another that calls the gate."""
