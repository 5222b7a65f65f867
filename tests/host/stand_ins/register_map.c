/* Prints some of the generated header's values, as a C program sees them. */
#include <stdio.h>

#include "gemm_registers.h"

int main(void) {
  printf("%x %x %x %x %x %x\n", GEMM_REG_A, GEMM_REG_N, GEMM_REG_FLAGS, GEMM_REG_STATUS,
         GEMM_CTRL_AP_DONE, GEMM_LAYOUT_NT);
  return 0;
}
