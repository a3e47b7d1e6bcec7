"""Printers from IR to text. They never see a pooling problem."""
