"""The mathematics: classifiers, their calibration and the fast lane. No files, no SQL."""
