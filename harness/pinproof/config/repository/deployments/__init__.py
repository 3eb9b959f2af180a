"""Every llama-server in a repository's deployment files, as a launch line."""
