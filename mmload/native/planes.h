// Keeps the samples of one region of a picture, a plane for each component, and drops the rest.
#pragma once

#include <array>
#include <vector>

#include "basics.h"
#include "header.h"
#include "idct.h"

namespace mmload {

// So many bytes may be read past the end of any plane's row.
constexpr Index kPlanePadding = 32;

// One component's samples. Positions count from the corner of the whole component.
struct Plane {
  Size size;         // Of the whole component, without the padding of its last MCUs.
  Size subsampling;  // 1, or 2 where one sample serves two pixels.
  Box held;          // Whole MCUs.
  Box held_blocks;   // The same, counted in blocks.
  std::span<std::uint8_t> samples;

  [[nodiscard]] Bytes row(Index y, Index left, Index count) const {
    return samples.subspan(((y - held.top) * held.width) + left - held.left, count);
  }
};

class Planes {
 public:
  // Prepares for the pixels in `region` of the picture, as it is at 1/`reduction` of its size.
  void start(const Header& header, int reduction, Box region);

  // Returns false if the region needs none of the next blocks, which are whole MCUs.
  [[nodiscard]] bool needs_any(Index blocks) const;

  // Takes the next MCUs of a baseline scan, and transforms those that the region needs.
  void add(std::span<const std::int16_t> coefficients);

  // Takes all of a plane's `held_blocks` at once, row by row, and transforms them.
  void fill(int component, std::span<const std::int16_t> coefficients);

  [[nodiscard]] std::span<const Plane> planes() const { return std::span(planes_).first(count_); }
  [[nodiscard]] Index size() const { return size_; }
  [[nodiscard]] Index memory() const { return std::ssize(memory_); }

 private:
  // Where one block of every MCU goes.
  struct Target {
    Idct idct = nullptr;
    int component = 0;
    Index first = 0;   // In `memory_`, for the first MCU that is held.
    Index across = 0;  // From one MCU to the next.
    Index down = 0;    // From one row of MCUs to the next.
    Index stride = 0;
  };

  void add_plane(const Header& header, int component, int reduction);

  std::array<Plane, kMostComponents> planes_;
  alignas(64) std::array<std::array<std::int16_t, kBlockSize>, kMostComponents> quantizers_{};
  int count_ = 0;
  std::vector<Target> targets_;
  std::vector<std::uint8_t> memory_;
  Index size_ = 0;

  Box held_;  // In MCUs, as are the next three.
  Index width_ = 0;
  Index x_ = 0;
  Index y_ = 0;
};

}  // namespace mmload
