"""The commands: each parses its options, calls the public API, and prints."""
