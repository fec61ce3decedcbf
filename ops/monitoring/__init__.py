"""What operations watch: health, metrics and logs."""
