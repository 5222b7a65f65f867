"""One module for each public function, under its name."""
