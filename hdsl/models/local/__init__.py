"""The embedded engine: llama.cpp, decoding under a grammar. Needs the extra `local`."""
