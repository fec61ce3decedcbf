"""History: the SQL database that keeps everything, so that Redis need keep only recent work."""
