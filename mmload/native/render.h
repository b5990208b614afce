// Carries a crop plan out: resizes, flips, pads and normalises a picture into its output.
#pragma once

#include <variant>
#include <vector>

#include "basics.h"
#include "crops.h"
#include "filters.h"
#include "resize.h"

namespace mmload {

// How the output's pixels are made.
struct Style {
  Filter filter = Filter::kBilinear;
  std::vector<std::uint8_t> fill;  // One pixel of padding, which also gives every pixel's size.
  // For float outputs: each channel becomes `level * gain + shift`.
  std::vector<float> gain;
  std::vector<float> shift;

  [[nodiscard]] int pixel_size() const { return static_cast<int>(fill.size()); }
};

// The rows of the plan's viewport, one after another.
using Output = std::variant<MutableBytes, std::span<float>>;

// Pixels in any layout, as NumPy has them. The steps are in bytes, and may be negative.
struct PixelView {
  const std::uint8_t* origin = nullptr;
  Index row_step = 0;
  Index pixel_step = 0;
  Index byte_step = 1;

  // Returns a reader of the rows of a region, which must lie inside the pixels.
  [[nodiscard]] ReadRow reader(Box region, int pixel_size) const;
};

// A crop plan and the weights that it takes.
class Resampling {
 public:
  // The viewport must overlap the resized picture, as it does in every plan that `plan_crop` makes.
  void prepare(const CropPlan& plan, Filter filter);

  // The part of the picture that shows in the output.
  [[nodiscard]] Box region() const {
    return {plan_.crop.top + down_.start(), plan_.crop.left + across_.start(), down_.length(),
            across_.length()};
  }

  [[nodiscard]] Index memory() const { return down_.memory() + across_.memory(); }

 private:
  friend class Renderer;

  CropPlan plan_;
  Taps down_;
  Taps across_;
};

class Renderer {
 public:
  // `read_row` gives the rows of the resampling's region. `out` has exactly the viewport's size.
  void render(const Resampling& resampling, const Style& style, ReadRow read_row, Output out);

  [[nodiscard]] Index memory() const {
    return resizer_.memory() + memory_of(padding_, gains_, shifts_);
  }

 private:
  void write(Bytes levels, Index place, Output out) const;

  Resizer resizer_;
  std::vector<std::uint8_t> padding_;  // This and the next two are one row long.
  std::vector<float> gains_;
  std::vector<float> shifts_;
};

}  // namespace mmload
