"""Speed, always as a ratio of two things timed in turns in one run."""
