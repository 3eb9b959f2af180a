"""Running a build: in a container, as a process, or attached to a URL."""
