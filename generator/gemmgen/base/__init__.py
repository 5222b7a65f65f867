"""What every layer needs: errors, integer maths, files, child processes, the cache and tools."""
