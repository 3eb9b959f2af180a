"""A /v1/systemone proxy that computes its answers with libllama."""
