"""The command line, the demo and the benchmarks. Nothing here is for programs to import."""
