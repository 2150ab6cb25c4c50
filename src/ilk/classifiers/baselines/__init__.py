"""The classifiers that `compare` uses as baselines: linear models, networks and trees."""
