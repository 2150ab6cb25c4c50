"""Fitting a collection, and predicting with the result. It knows nothing of stores or files."""
