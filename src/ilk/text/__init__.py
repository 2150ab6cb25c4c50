"""What ilk does with a text before any encoder reads it."""
