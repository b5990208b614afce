#include "crops.h"

#include <algorithm>
#include <cmath>

namespace mmload {
namespace {

// A decoder may shrink a picture only while every crop stays this many times larger than its
// output. Nearer to the output's size, its filter shows: the most detailed photos are 1.9 levels
// off the full decode at a margin of 2, just over 1 at 2.5, and 0.8 at 3.
constexpr double kReductionMargin = 3;
constexpr int kTriesForABox = 10;

double real(Index value) { return static_cast<double>(value); }

// Rounds halves to even, as Python does. Absurd options are capped, to keep the cast defined.
Index rounded(double value) { return static_cast<Index>(std::nearbyint(std::min(0x1p60, value))); }

// The SplitMix64 generator.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  double uniform(double low = 0, double high = 1) {
    std::uint64_t bits = state_ += 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    bits ^= bits >> 31;
    return low + ((high - low) * (static_cast<double>(bits >> 11) * 0x1p-53));
  }

  Index up_to(Index last) { return static_cast<Index>(uniform() * real(last + 1)); }

 private:
  std::uint64_t state_;
};

Size scaled_size(const Geometry& geometry, Size picture) {
  const auto [height, width] = picture;
  if (geometry.resize) {
    const Index short_side = std::min(height, width);
    return {*geometry.resize * height / short_side, *geometry.resize * width / short_side};
  }
  if (!geometry.size) {
    return picture;
  }
  const Size out = *geometry.size;
  if (geometry.crop == Crop::kRandomResized || geometry.crop == Crop::kStretch) {
    return out;
  }
  const bool is_wider = width * out.height >= height * out.width;
  if (geometry.crop == Crop::kPad) {
    const auto fitted = [](Index product, Index side) {
      return std::max<Index>(1, rounded(real(product) / real(side)));
    };
    return is_wider ? Size{fitted(out.width * height, width), out.width}
                    : Size{out.height, fitted(out.height * width, height)};
  }
  return is_wider ? Size{out.height, out.height * width / height}
                  : Size{out.width * height / width, out.width};
}

// Returns how many times larger than its output the smallest crop is.
double least_shrink(const Geometry& geometry, Size picture) {
  const Size scaled = scaled_size(geometry, picture);
  double height = real(picture.height);
  double width = real(picture.width);
  if (geometry.crop == Crop::kRandomResized) {
    const double area = real(picture.area()) * geometry.scale.first;
    height = std::min(height, std::floor(std::sqrt(area / geometry.ratio.second)));
    width = std::min(width, std::floor(std::sqrt(area * geometry.ratio.first)));
  }
  return std::min(height / real(scaled.height), width / real(scaled.width));
}

bool may_halve(const Geometry& geometry, Size picture) {
  const Size half = {picture.height / 2, picture.width / 2};
  return picture.height % 2 == 0 && picture.width % 2 == 0 && half.area() > 0 &&
         least_shrink(geometry, half) >= kReductionMargin &&
         least_shrink(geometry, half.transposed()) >= kReductionMargin;
}

Box random_box(const Geometry& geometry, Size picture, Random& random) {
  const auto [height, width] = picture;
  const auto [narrowest, widest] = geometry.ratio;
  for (int tries = 0; tries < kTriesForABox; ++tries) {
    const double share = random.uniform(geometry.scale.first, geometry.scale.second);
    const double area = real(picture.area()) * share;
    const double ratio = std::exp(random.uniform(std::log(narrowest), std::log(widest)));
    const Index rows = rounded(std::sqrt(area / ratio));
    const Index columns = rounded(std::sqrt(area * ratio));
    if (0 < rows && rows <= height && 0 < columns && columns <= width) {
      const Index top = random.up_to(height - rows);
      return {top, random.up_to(width - columns), rows, columns};
    }
  }
  // No draw fitted, so take the largest central box of an allowed shape.
  const Index rows = std::clamp<Index>(rounded(real(width) / narrowest), 1, height);
  const Index columns = std::clamp<Index>(rounded(real(height) * widest), 1, width);
  return {(height - rows) / 2, (width - columns) / 2, rows, columns};
}

Index viewport_offset(const Geometry& geometry, Index spare, Random& random) {
  if (spare <= 0) {
    return spare / 2;
  }
  return geometry.crop == Crop::kRandom ? random.up_to(spare) : rounded(real(spare) / 2);
}

}  // namespace

int reduction_for(const Geometry& geometry, Size picture, Index most) {
  int reduction = 1;
  while (reduction < most &&
         may_halve(geometry, {picture.height / reduction, picture.width / reduction})) {
    reduction *= 2;
  }
  return reduction;
}

CropPlan plan_crop(const Geometry& geometry, Size picture, std::uint64_t seed) {
  Random random(seed);
  Box crop = {0, 0, picture.height, picture.width};
  if (geometry.crop == Crop::kRandomResized) {
    // On the grid of the reduced picture, so that the box is the same whether or not the decoder
    // reduced it. A shift by part of a pixel would cost several levels.
    const Index grid = reduction_for(geometry, picture, picture.height);
    const Box box = random_box(geometry, {picture.height / grid, picture.width / grid}, random);
    crop = {grid * box.top, grid * box.left, grid * box.height, grid * box.width};
  }
  const Size scaled = scaled_size(geometry, picture);
  const Size out = geometry.size.value_or(scaled);
  const Index top = viewport_offset(geometry, scaled.height - out.height, random);
  const Index left = viewport_offset(geometry, scaled.width - out.width, random);
  const bool flip = random.uniform() < geometry.flip;
  return {crop, scaled, {top, left, out.height, out.width}, flip};
}

}  // namespace mmload
