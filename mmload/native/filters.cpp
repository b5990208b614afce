#include "filters.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace mmload {
namespace {

constexpr int kWholeWeight = 1 << kWeightBits;

double sinc(double x) {
  return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi);
}

// How many pixels a filter reaches to each side.
constexpr double radius_of(Filter filter) {
  if (filter == Filter::kBilinear) {
    return 1;
  }
  return filter == Filter::kBicubic ? 2 : 3;
}

template <Filter kFilter>
double response(double distance) {
  const double x = std::min(std::abs(distance), radius_of(kFilter));
  if constexpr (kFilter == Filter::kBilinear) {
    return 1 - x;
  } else if constexpr (kFilter == Filter::kBicubic) {  // Catmull-Rom.
    return x < 1 ? (((1.5 * x) - 2.5) * x * x) + 1 : -0.5 * (((((x - 5) * x) + 8) * x) - 4);
  } else {
    return sinc(x) * sinc(x / 3);
  }
}

}  // namespace

void Taps::compute(Side side, Filter filter, bool is_reversed) {
  firsts_.resize(side.kept);
  counts_.resize(side.kept);
  if (filter == Filter::kNearest || side.length == side.scaled) {
    pick_nearest(side, is_reversed);
  } else if (filter == Filter::kBilinear) {
    weigh<Filter::kBilinear>(side, is_reversed);
  } else if (filter == Filter::kBicubic) {
    weigh<Filter::kBicubic>(side, is_reversed);
  } else {
    weigh<Filter::kLanczos>(side, is_reversed);
  }
  may_overshoot_ = filter == Filter::kBicubic || filter == Filter::kLanczos;
  pixels_lost_ = side.length - side.scaled;
  start_ = std::ranges::min(firsts_);
  most_taps_ = std::ranges::max(counts_);
  length_ = 0;
  for (Index output = 0; output < side.kept; ++output) {
    firsts_[output] -= start_;
    length_ = std::max(length_, firsts_[output] + counts_[output]);
  }
}

void Taps::pick_nearest(Side side, bool is_reversed) {
  stride_ = 1;
  std::ranges::fill(counts_, 1);
  weights_.assign(side.kept, kWholeWeight);
  // Summed step by step, as Pillow does, so that ties between two pixels fall the same way.
  const double step = static_cast<double>(side.length) / static_cast<double>(side.scaled);
  double centre = step / 2;
  for (Index output = -side.first_kept; output < side.kept; ++output) {
    if (output >= 0) {
      const Index place = is_reversed ? side.kept - 1 - output : output;
      firsts_[place] = std::min(static_cast<Index>(centre), side.length - 1);
    }
    centre += step;
  }
}

// To shrink without aliasing, the filter is widened by the scale. It is cut off at the crop's
// edges.
template <Filter kFilter>
void Taps::weigh(Side side, bool is_reversed) {
  const double scale = static_cast<double>(side.length) / static_cast<double>(side.scaled);
  const double narrowing = 1 / std::max(scale, 1.0);
  const double reach = radius_of(kFilter) * std::max(scale, 1.0);
  stride_ = std::min(static_cast<Index>(2 * reach) + 2, side.length);
  weights_.resize(side.kept * stride_);
  running_sums_.resize(stride_);

  for (Index output = 0; output < side.kept; ++output) {
    const double centre = (static_cast<double>(side.first_kept + output) + 0.5) * scale;
    const Index first = std::max<Index>(static_cast<Index>(centre + 0.5 - reach), 0);
    const Index count = std::min(static_cast<Index>(centre + 0.5 + reach), side.length) - first;
    double total = 0;
    for (Index tap = 0; tap < count; ++tap) {
      total += response<kFilter>((static_cast<double>(first + tap) + 0.5 - centre) * narrowing);
      running_sums_[tap] = total;
    }
    // Rounding the running sums, and not each weight, keeps the total exact however many there are.
    // Adding a whole weight first makes them positive, so that the cast rounds them down.
    const Index place = is_reversed ? side.kept - 1 - output : output;
    const double gain = kWholeWeight / total;
    int given = kWholeWeight;
    for (Index tap = 0; tap < count; ++tap) {
      const auto due = static_cast<int>((running_sums_[tap] * gain) + (kWholeWeight + 0.5));
      weights_[(place * stride_) + tap] = static_cast<std::int16_t>(due - given);
      given = due;
    }
    firsts_[place] = first;
    counts_[place] = count;
  }
}

}  // namespace mmload
