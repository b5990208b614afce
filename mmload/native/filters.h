// The weights that resize one side of a picture. The filters and their sampling are Pillow's.
#pragma once

#include <vector>

#include "basics.h"

namespace mmload {

enum class Filter : std::uint8_t { kNearest, kBilinear, kBicubic, kLanczos };

inline constexpr int kWeightBits = 14;

// One side of a crop plan: `length` source pixels become `scaled`, of which some are kept.
struct Side {
  Index length = 0;
  Index scaled = 0;
  Index first_kept = 0;
  Index kept = 0;
};

// Each kept output is a weighted sum of neighbouring source pixels, its taps.
class Taps {
 public:
  void compute(Side side, Filter filter, bool is_reversed);

  // The source pixels that any output needs. The outputs' own taps count from `start`.
  [[nodiscard]] Index start() const { return start_; }
  [[nodiscard]] Index length() const { return length_; }

  [[nodiscard]] Index outputs() const { return std::ssize(firsts_); }
  [[nodiscard]] Index most_taps() const { return most_taps_; }
  [[nodiscard]] bool only_picks() const { return most_taps_ == 1; }    // Each with a weight of one.
  [[nodiscard]] bool may_overshoot() const { return may_overshoot_; }  // By negative weights.
  [[nodiscard]] Index pixels_lost() const { return pixels_lost_; }     // Negative if it grows.
  [[nodiscard]] Index first(Index output) const { return firsts_[output]; }

  // An output's weights add up to exactly `1 << kWeightBits`.
  [[nodiscard]] std::span<const std::int16_t> weights(Index output) const {
    return std::span(weights_).subspan(output * stride_, counts_[output]);
  }

  [[nodiscard]] Index memory() const {
    return memory_of(firsts_, counts_, weights_, running_sums_);
  }

 private:
  void pick_nearest(Side side, bool is_reversed);
  template <Filter kFilter>
  void weigh(Side side, bool is_reversed);

  std::vector<Index> firsts_;
  std::vector<Index> counts_;
  std::vector<std::int16_t> weights_;
  std::vector<double> running_sums_;
  Index stride_ = 0;
  Index most_taps_ = 0;
  Index start_ = 0;
  Index length_ = 0;
  Index pixels_lost_ = 0;
  bool may_overshoot_ = false;
};

}  // namespace mmload
