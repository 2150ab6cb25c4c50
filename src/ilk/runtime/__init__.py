"""A model that follows a store, so that every edit counts from the next query."""
