"""What `generate`, `simulate`, `explore` and `report` do with a stream block."""
