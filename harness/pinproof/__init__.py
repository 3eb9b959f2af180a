"""Conformance and golden-trace checks for a pinned llama.cpp or ik_llama.cpp."""
