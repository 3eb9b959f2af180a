"""What any program needs of its machine: files, the cache, progress and child processes."""
