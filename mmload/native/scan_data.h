// A scan's compressed data, copied without the markers and the stuffed bytes that interrupt it.
#pragma once

#include <bit>
#include <cstring>
#include <vector>

#include "basics.h"
#include "simd.h"

namespace mmload {

inline constexpr int kRealBits = 57;

// Returns the bits from a position on. At least `kRealBits` are real, and the others are zeros.
MMLOAD_INLINE std::uint64_t bits_from(const std::uint8_t* bytes, std::uint64_t position) {
  std::uint64_t word = 0;
  std::memcpy(&word, bytes + (position / 8), sizeof word);
  if constexpr (std::endian::native == std::endian::little) {
    word = __builtin_bswap64(word);
  }
  return word << (position % 8);
}

class ScanData {
 public:
  // Copies the scan at the front of `file`, which must have this many restart intervals. So many
  // bytes of `padding` may be read after the copy. Returns the file from the next marker on.
  Bytes unstuff(Bytes file, Index intervals, Index padding);

  [[nodiscard]] const std::uint8_t* bytes() const { return bytes_.data(); }
  // Returns the position, in bits, at which a restart interval ends and the next one starts.
  [[nodiscard]] Index end_of(Index interval) const { return interval_ends_[interval] * 8; }
  [[nodiscard]] Index memory() const { return memory_of(bytes_, interval_ends_); }

 private:
  std::vector<std::uint8_t> bytes_;
  std::vector<Index> interval_ends_;  // In bytes.
};

}  // namespace mmload
