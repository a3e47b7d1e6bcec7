"""Prints IR in the languages of the C family. A dialect is a table."""
