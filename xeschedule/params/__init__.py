"""How it is tiled: the auto_* record, its legality rules, the legal space and files."""
