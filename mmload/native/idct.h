// The inverse DCT: from a block of coefficients to samples, with the bits of libjpeg's "islow".
#pragma once

#include "basics.h"
#include "header.h"

namespace mmload {

// Coefficients, or their quantizers, in the zigzag order of the file.
using Block = std::span<const std::int16_t, kBlockSize>;

// Blocks of one component, and where their squares of samples go.
struct BlockRow {
  Index count = 0;
  std::span<const std::int16_t> coefficients;
  Index step = 0;  // From one block's coefficients to the next's.
  Block quantizers;
  std::uint8_t* out = nullptr;
  Index across = 0;  // From one square to the next.
  Index stride = 0;  // From one row of samples to the next.
};

// Writes the squares. It returns false if any coefficients are far beyond a picture's, where
// libjpeg's own versions overflow and disagree. Each is first multiplied by its quantizer in 16
// bits, as libjpeg's SIMD versions do.
using Idct = bool (*)(const BlockRow& blocks);

// Returns the IDCT whose squares have this side: 8, or 4, 2 or 1 for a reduced picture.
Idct idct_for(int side);

}  // namespace mmload
