// Crop plans: where a picture is cropped, resized and flipped, from its size and a seed.
//
// Sizes and draws follow torchvision's transforms. Saved runs depend on the crop that a seed gives,
// so every operation here, and their order, is fixed. `fields/image/fallback.py` has the same in
// Python.
#pragma once

#include <optional>
#include <utility>

#include "basics.h"

namespace mmload {

enum class Crop : std::uint8_t { kCenter, kRandom, kRandomResized, kPad, kStretch };

// Cut `crop` out of the picture, resize it to `scaled`, cut `viewport` out of that, and perhaps
// flip. What the viewport covers outside the resized picture is padding.
struct CropPlan {
  Box crop;
  Size scaled;
  Box viewport;
  bool flip = false;
};

// The options of an `Image` or a `Video`, which Python has checked.
struct Geometry {
  std::optional<Size> size;
  Crop crop = Crop::kCenter;
  std::optional<Index> resize;
  std::pair<double, double> scale;
  std::pair<double, double> ratio;
  double flip = 0;  // The share of pictures.
};

CropPlan plan_crop(const Geometry& geometry, Size picture, std::uint64_t seed);

// Returns how far a decoder may shrink a picture, whichever way up it is: a power of two up to
// `most`. It divides both sides, since a part-filled last pixel would shift the picture.
int reduction_for(const Geometry& geometry, Size picture, Index most = 8);

}  // namespace mmload
