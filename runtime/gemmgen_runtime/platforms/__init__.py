"""What the driver stands on: a platform's buffers, and its way to start a unit."""
