"""What a design is: formats, operators, keys, devices, the spec and the kernel's interface."""
