// Chooses the kind of RAM on AMD's parts, by the same costs as gemmgen's resource estimate.
package gg_ram_pkg;

  // The RAMs of the part that a design is for. With FabricAny, the synthesis tool chooses freely.
  typedef enum logic [1:0] {
    FabricAny,
    FabricSeries7,
    FabricUltraScale,
    FabricWithUltraRam
  } fabric_e;

  typedef enum logic [1:0] {
    StyleAuto,
    StyleDistributed,
    StyleBlock,
    StyleUltra
  } style_e;

  // Costs are whole numbers of these parts of a point.
  localparam longint Point = 42;

  // The number of parts of `size` that hold `total`.
  function automatic int unsigned covering(int unsigned total, int unsigned size);
    return (total + size - 1) / size;
  endfunction

  // The multiplexers that join the slices of a RAM that is deeper than its primitive.
  function automatic longint join_cost(int unsigned slices, int unsigned width);
    return slices > 1 ? ((longint'(slices) - 1) * width + longint'(slices)) * Point / 2 : 0;
  endfunction

  // The cost in LUT RAMs of `words` x `bits`, which are charged only for the bits in use.
  function automatic longint lut_cost(
      int unsigned depth, int unsigned width, int unsigned words, longint bits, longint points);
    int unsigned slices = covering(depth, words);
    return Point / bits * points * slices * width + join_cost(slices, width);
  endfunction

  // The cost in blocks of `words` x `bits`. Slices can share a block in units of `lane` bits.
  function automatic longint block_cost(
      int unsigned depth, int unsigned width, int unsigned words, int unsigned bits,
      int unsigned lane, longint points);
    int unsigned slices = covering(depth, words);
    int unsigned blocks = covering(slices * covering(width, lane) * lane, bits);
    return Point * points * blocks + join_cost(slices, width);
  endfunction

  function automatic longint cheaper(longint x, longint y);
    return x < y ? x : y;
  endfunction

  function automatic style_e style(fabric_e fabric, int unsigned depth, int unsigned width);
    longint luts, blocks, ultra;
    if (fabric == FabricAny) return StyleAuto;

    luts = fabric == FabricSeries7 ?
        cheaper(lut_cost(depth, width, 32, 6, 8), lut_cost(depth, width, 64, 3, 8)) :
        cheaper(lut_cost(depth, width, 32, 14, 16), lut_cost(depth, width, 64, 7, 16));

    // A RAMB36 is 1, 2, 4, 9, 18, 36 or 72 bits wide, and a RAMB18 any but the last of those.
    blocks = block_cost(depth, width, 512, 72, 9, 257);
    for (int i = 0; i < 6; i++) begin
      int unsigned bits = i < 3 ? 1 << i : 9 << (i - 3);
      int unsigned lane = i < 3 ? bits : 9;
      blocks = cheaper(blocks, block_cost(depth, width, 16384 >> i, bits, lane, 129));
      blocks = cheaper(blocks, block_cost(depth, width, 32768 >> i, bits, lane, 257));
    end

    ultra = cheaper(block_cost(depth, width, 4096, 72, 8, 1024),
                    block_cost(depth, width, 4096, 72, 9, 1024));
    if (fabric == FabricWithUltraRam && ultra < cheaper(luts, blocks)) return StyleUltra;
    return blocks < luts ? StyleBlock : StyleDistributed;
  endfunction

endpackage
