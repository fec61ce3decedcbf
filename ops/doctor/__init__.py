"""The checks that `doctor` runs, one module for each subject."""
