"""What is computed, as frozen data, and its validation."""
