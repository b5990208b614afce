#include "planes.h"

#include <algorithm>
#include <tuple>

namespace mmload {
namespace {

// Returns the first MCU and the count that some pixels need along one side. Where colour is
// subsampled, a pixel also takes some from the next sample, which may lie in the next MCU.
std::pair<Index, Index> mcus_for(Index start, Index stop, Index mcu, Index mcus,
                                 bool is_subsampled) {
  const Index margin = is_subsampled ? 1 : 0;
  const Index first = std::max<Index>(start - margin, 0) / mcu;
  return {first, std::min(divide_up(stop + margin, mcu), mcus) - first};
}

Box scaled(Box box, Size unit) {
  return {box.top * unit.height, box.left * unit.width, box.height * unit.height,
          box.width * unit.width};
}

}  // namespace

void Planes::start(const Header& header, int reduction, Box region) {
  const Size mcu = header.mcu_size();
  const Size mcus = header.mcus();
  const Size luma = header.components[0].blocks;
  const Size chroma = header.components[header.component_count - 1].blocks;
  std::tie(held_.top, held_.height) = mcus_for(region.top, region.bottom(), mcu.height / reduction,
                                               mcus.height, chroma.height < luma.height);
  std::tie(held_.left, held_.width) = mcus_for(region.left, region.right(), mcu.width / reduction,
                                               mcus.width, chroma.width < luma.width);
  width_ = mcus.width;
  x_ = y_ = size_ = 0;
  count_ = header.component_count;
  targets_.clear();
  for (int component = 0; component < count_; ++component) {
    add_plane(header, component, reduction);
  }
  MutableBytes rest = scratch(memory_, size_ + kPlanePadding);
  for (Plane& plane : std::span(planes_).first(count_)) {
    plane.samples = rest.first(plane.held.size().area());
    rest = rest.subspan(plane.samples.size());
  }
}

void Planes::add_plane(const Header& header, int component, int reduction) {
  const Size luma = header.components[0].blocks;
  const Size blocks = header.components[component].blocks;
  Plane& plane = planes_[component];
  plane.subsampling = {luma.height / blocks.height, luma.width / blocks.width};
  int side = kBlockSide / reduction;
  // As libjpeg does, reduce colour less in place of upsampling it afterwards.
  if (reduction > 1 && plane.subsampling.area() == 4) {
    plane.subsampling = {1, 1};
    side *= 2;
  }
  plane.size = {divide_up(header.size.height, reduction * plane.subsampling.height),
                divide_up(header.size.width, reduction * plane.subsampling.width)};
  const Size mcu = {blocks.height * side, blocks.width * side};
  plane.held = scaled(held_, mcu);
  plane.held_blocks = scaled(held_, blocks);

  const Index stride = plane.held.width;
  for (Index y = 0; y < mcu.height; y += side) {
    for (Index x = 0; x < mcu.width; x += side) {
      targets_.push_back({.idct = idct_for(side),
                          .component = component,
                          .first = size_ + (y * stride) + x,
                          .across = mcu.width,
                          .down = mcu.height * stride,
                          .stride = stride});
    }
  }
  size_ += plane.held.size().area();
  std::ranges::copy(header.components[component].quantizers, quantizers_[component].begin());
}

bool Planes::needs_any(Index blocks) const {
  const Index y = std::max(x_ < held_.right() ? y_ : y_ + 1, held_.top);  // The next needed row.
  return y < held_.bottom() &&
         ((y - y_) * width_) + held_.left - x_ < blocks / std::ssize(targets_);
}

// The IDCTs check no bounds. They run only for MCUs in `held_`, for which the planes are sized.
void Planes::add(std::span<const std::int16_t> coefficients) {
  const Index mcu_length = std::ssize(targets_) * kBlockSize;
  while (!coefficients.empty()) {
    const Index mcus =
        std::min(std::ssize(coefficients) / mcu_length, width_ - x_);  // In this row.
    const Index left = std::max(x_, held_.left);
    const Index count = std::min(x_ + mcus, held_.right()) - left;
    if (held_.top <= y_ && y_ < held_.bottom() && count > 0) {
      for (auto rest = coefficients.subspan((left - x_) * mcu_length);
           const Target& target : targets_) {
        const Index first =
            target.first + ((y_ - held_.top) * target.down) + ((left - held_.left) * target.across);
        require(target.idct({count, rest, mcu_length, quantizers_[target.component],
                             &memory_[first], target.across, target.stride}),
                Status::kUnsupported);
        rest = rest.subspan(kBlockSize);
      }
    }
    coefficients = coefficients.subspan(mcus * mcu_length);
    x_ += mcus;
    if (x_ == width_) {
      x_ = 0;
      ++y_;
    }
  }
}

void Planes::fill(int component, std::span<const std::int16_t> coefficients) {
  const Plane& plane = planes_[component];
  const Index count = plane.held_blocks.width;
  const Index side = plane.held.width / count;
  const Idct idct = idct_for(static_cast<int>(side));
  for (Index y = 0; y < plane.held_blocks.height; ++y) {
    require(idct({count, coefficients.subspan(y * count * kBlockSize), kBlockSize,
                  quantizers_[component], &plane.samples[y * side * plane.held.width], side,
                  plane.held.width}),
            Status::kUnsupported);
  }
}

}  // namespace mmload
