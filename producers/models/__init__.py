"""What is checked of a model call or an advisory task before it is admitted."""
