"""Lazy expressions as graphs: their types, their gradients, and the passes that compute them."""
