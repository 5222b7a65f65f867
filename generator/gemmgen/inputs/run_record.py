"""The record that `run` leaves beside a model's outputs."""

RECORD = "run.json"
