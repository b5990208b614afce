// The inverse DCT: from a block of coefficients to samples, with the bits of libjpeg's "islow".
#pragma once

#include <array>

#include "basics.h"
#include "header.h"

namespace mmload {

// Coefficients, or their quantizers, in the order of `place_of`.
using Block = std::span<const std::int16_t, kBlockSize>;

// The IDCT multiplies frequencies in the pairs (0, 4), (2, 6), (1, 3) and (5, 7).
inline constexpr std::array<int, kBlockSide> kPairedOrder = {0, 4, 2, 6, 1, 3, 5, 7};
inline constexpr std::array<int, kBlockSide> kRankInPairedOrder = {0, 4, 2, 5, 1, 6, 3, 7};

// Where a coefficient lies in a `Block`: a pair of rows is interleaved, and the columns are in
// paired order too. The entropy decoder must reorder anyway, so this costs it nothing.
constexpr int place_of(int row, int column) {
  const int rank = kRankInPairedOrder[row];
  return (rank / 2 * 2 * kBlockSide) + (2 * kRankInPairedOrder[column]) + (rank % 2);
}

// A file lists coefficients along the antidiagonals, in alternating directions.
inline constexpr auto kPlaceOfZigzag = [] {
  std::array<std::uint8_t, kBlockSize> places{};
  int zigzag = 0;
  for (int diagonal = 0; diagonal < (2 * kBlockSide) - 1; ++diagonal) {
    for (int step = 0; step <= diagonal; ++step) {
      const int row = diagonal % 2 == 1 ? step : diagonal - step;
      if (row < kBlockSide && diagonal - row < kBlockSide) {
        places[zigzag++] = static_cast<std::uint8_t>(place_of(row, diagonal - row));
      }
    }
  }
  return places;
}();

// Writes a square of samples, in rows that are `stride` apart. It returns false instead if the
// coefficients are far beyond any picture's, where libjpeg's own versions overflow and disagree.
using Idct = bool (*)(Block coefficients, Block quantizers, std::uint8_t* out, Index stride);

// Returns the IDCT whose squares have this side: 8, or 4, 2 or 1 for a reduced picture.
Idct idct_for(int side);

}  // namespace mmload
