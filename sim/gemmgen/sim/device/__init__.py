"""A simulated board for the generated driver."""
