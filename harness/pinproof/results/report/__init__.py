"""Results as a terminal table, JSON, JUnit, Markdown and HTML."""
