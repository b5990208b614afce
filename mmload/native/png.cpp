#include "png.h"

#include <algorithm>
#include <cstring>

namespace mmload {
namespace {

enum class RowFilter : std::uint8_t { kNone, kSub, kUp, kAverage, kPaeth };

// One pixel in the first lanes of a vector, which the compiler maps to any processor's SIMD. The
// other lanes hold the bytes that follow, so each row has a vector's room after its end.
constexpr int kVectorLength = 8;
using Pixel [[gnu::vector_size(2 * kVectorLength)]] = std::int16_t;
using Row = std::vector<std::int16_t>;

Pixel load(const std::int16_t* from) {
  Pixel pixel;
  std::memcpy(&pixel, from, sizeof(pixel));
  return pixel;
}

// Returns the neighbour that is nearest to `left + above - corner`, without a branch.
Pixel paeth(Pixel left, Pixel above, Pixel corner) {
  const Pixel threshold = (3 * corner) - above - left;
  const Pixel low = left < above ? left : above;
  const Pixel high = left < above ? above : left;
  const Pixel unless_high = high > threshold ? corner : low;
  return threshold > low ? unless_high : high;
}

// A filter stores each byte's difference from what its neighbours predict. Returns false if there
// is no such filter.
bool unfilter_row(RowFilter filter, const Row& differences, const Row& row_above, int pixel_size,
                  Row& out) {
  const auto add = [&](auto predict) {
    Pixel left = {};
    Pixel corner = {};
    for (Index at = 0; at < std::ssize(out) - kVectorLength; at += pixel_size) {
      const Pixel above = load(&row_above[at]);
      left = (load(&differences[at]) + predict(left, above, corner)) & 0xFF;
      std::memcpy(&out[at], &left, sizeof(left));
      corner = above;
    }
    return true;
  };
  switch (filter) {
    case RowFilter::kNone:
      return add([](Pixel, Pixel, Pixel) { return Pixel{}; });
    case RowFilter::kSub:
      return add([](Pixel left, Pixel, Pixel) { return left; });
    case RowFilter::kUp:
      return add([](Pixel, Pixel above, Pixel) { return above; });
    case RowFilter::kAverage:
      return add([](Pixel left, Pixel above, Pixel) { return (left + above) >> 1; });
    case RowFilter::kPaeth:
      return add([](Pixel left, Pixel above, Pixel corner) { return paeth(left, above, corner); });
  }
  return false;
}

}  // namespace

bool unfilter_png(Bytes rows, Index height, int pixel_size, MutableBytes out) {
  const Index length = std::ssize(out) / height;
  Row differences(length + kVectorLength);
  Row above(length + kVectorLength);
  Row levels(length + kVectorLength);
  for (Index y = 0; y < height; ++y) {
    const Bytes row = rows.subspan(y * (length + 1), length + 1);
    std::ranges::copy(row.subspan(1), differences.begin());
    if (!unfilter_row(static_cast<RowFilter>(row[0]), differences, above, pixel_size, levels)) {
      return false;
    }
    std::copy_n(levels.begin(), length, out.subspan(y * length).begin());
    levels.swap(above);
  }
  return true;
}

}  // namespace mmload
