"""The checks that a model call or an advisory task must pass before it is admitted."""
