"""Typed, lane-aware expressions and structured statements. Nothing here knows about pooling."""
