"""Circuits: loops that an HLS tool unrolls or pipelines, over integers of exact widths."""
