"""How values, files, paths, conditions and schemas are read and written."""
