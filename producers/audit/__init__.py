"""The commands of an audit that need to know what events mean."""
