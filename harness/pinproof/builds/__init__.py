"""From a pin to the files of its build."""
