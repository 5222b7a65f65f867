// What passes between the bench and a probe each cycle: one value per 64-bit word.
package probe_pkg;
  typedef logic [63:0] row_t[192];
  typedef logic [63:0] result_t[8];

  typedef enum {
    UnitProduct,   // a, b
    UnitOperator,  // x, y, under reduce_op
    UnitConvert,   // a value of format a, to format out
    UnitLanes,     // live, a for each k, b for each lane and k, acc for each lane, and
                   // for a block format {zero point, scale} of a and of each lane
    UnitEpilogue   // steps, alpha, beta, c_zero, acc, old, bias, multiplier, shift, both scales
  } unit_e;
endpackage
