"""How a problem is computed: a file per strategy, what they share, and the choice among them."""
