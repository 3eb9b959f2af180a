"""A user's repository as it is: where it pins llama.cpp, and how it starts llama-server. Nothing in it is executed."""
