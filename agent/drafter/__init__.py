"""Writes a fused `ModelNew` from a problem's graph, with no model.

graph -> `operations` (lazy `fields`) -> `program` (what is stored, and when) -> `nest` (one
kernel's loops) -> `tiling` (its threads) -> `kernel` (its source) -> `draft` (the file)
"""
