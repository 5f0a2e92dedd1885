"""A problem's forward pass as data: tracing it, and simplifying it by exact rewrites."""
