"""The classifiers that `compare` sets against likeness: linear models, networks and trees."""
