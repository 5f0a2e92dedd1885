"""The loop and what a user touches: commands, models, search, store and export."""
