"""`Toolbox`, which makes capabilities of a program's own functions and performs them there."""
