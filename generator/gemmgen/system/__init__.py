"""A whole system from open tools: LiteX's RISC-V CPU, LiteDRAM, the kernel and its firmware."""
