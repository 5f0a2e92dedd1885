"""Problem files, read as text. Nothing here runs them."""
