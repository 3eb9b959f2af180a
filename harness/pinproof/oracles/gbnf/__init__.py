"""GBNF apart from any model: read it, derive strings from it, and recognise text."""
