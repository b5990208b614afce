#include "scan_data.h"

#include <algorithm>

#include "header.h"

namespace mmload {
namespace {

constexpr std::uint8_t kStuffing = 0x00;
constexpr std::uint8_t kFirstRestart = 0xD0;
constexpr int kRestartMarkers = 8;

#ifdef MMLOAD_AVX2

// Moves whole vectors from the front of `scan` to `out` without their stuffed zeros, until one has
// a marker. Returns how many bytes that gave. `out` must be at least as long as `scan`.
MMLOAD_AVX512 Index unstuff_avx512(Bytes& scan, MutableBytes out) {
  Index read = 0;
  Index written = 0;
  std::uint64_t starts_stuffed = 0;
  for (const Index size = std::ssize(scan); read + 64 < size; read += 64) {
    const __m512i bytes = _mm512_loadu_si512(&scan[read]);
    const __m512i following = _mm512_loadu_si512(&scan[read + 1]);
    const std::uint64_t prefixes = _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(-1));
    if (_mm512_mask_test_epi8_mask(prefixes, following, following) != 0) {
      break;
    }
    const std::uint64_t kept = ~((prefixes << 1) | starts_stuffed);
    _mm512_storeu_si512(&out[written], _mm512_maskz_compress_epi8(kept, bytes));
    written += std::popcount(kept);
    starts_stuffed = prefixes >> 63;
  }
  scan = scan.subspan(read + starts_stuffed);
  return written;
}

#endif

}  // namespace

// In a scan, 0xFF is followed by a stuffed zero, or else is a marker that ends an interval.
Bytes ScanData::unstuff(Bytes file, Index intervals, Index padding) {
  const MutableBytes out = scratch(bytes_, std::ssize(file) + padding);
  Index length = 0;
  interval_ends_.clear();
  while (true) {
#ifdef MMLOAD_AVX2
    if (uses_avx512()) {
      length += unstuff_avx512(file, out.subspan(length));
    }
#endif
    require(file.size() >= 2, Status::kDamaged);
    const void* found = std::memchr(file.data(), kMarkerPrefix, file.size() - 1);
    require(found != nullptr, Status::kDamaged);
    const Index count = static_cast<const std::uint8_t*>(found) - file.data() + 1;
    std::ranges::copy(file.first(count), out.subspan(length).begin());
    length += count;
    if (const std::uint8_t marker = file[count]; marker != kStuffing) {
      const Index number = std::ssize(interval_ends_);
      interval_ends_.push_back(--length);
      if (number + 1 == intervals) {
        return file.subspan(count - 1);
      }
      require(marker == kFirstRestart + (number % kRestartMarkers), Status::kDamaged);
    }
    file = file.subspan(count + 1);
  }
}

}  // namespace mmload
