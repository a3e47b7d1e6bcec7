"""Kinds of array, recognised without importing their libraries."""
