#include "render.h"

#include <algorithm>
#include <cstring>

#include "simd.h"

namespace mmload {
namespace {

Side side_of(Index length, Index scaled, Index viewport_start, Index viewport_length) {
  const Index first = std::max<Index>(viewport_start, 0);
  return {length, scaled, first, std::min(viewport_start + viewport_length, scaled) - first};
}

template <typename T>
void repeat(const std::vector<T>& pixel, Index count, std::vector<T>& row) {
  row.resize(pixel.size() * count);
  for (Index x = 0; x < count; ++x) {
    for (Index channel = 0; channel < std::ssize(pixel); ++channel) {
      row[(x * std::ssize(pixel)) + channel] = pixel[channel];
    }
  }
}

MMLOAD_INLINE void normalise(Bytes levels, const float* gains, const float* shifts, float* out) {
  for (std::size_t index = 0; index < levels.size(); ++index) {
    out[index] = (static_cast<float>(levels[index]) * gains[index]) + shifts[index];
  }
}

// A crop's rows lie too far apart for the processor to see that the next ones are coming.
constexpr Index kRowsAhead = 4;

MMLOAD_INLINE void prefetch(Bytes row) {
  constexpr std::size_t kCacheLine = 64;
  for (std::size_t byte = 0; byte < row.size(); byte += kCacheLine) {
    __builtin_prefetch(&row[byte]);
  }
}

// Copies the pixels of a row that do not lie side by side, as in a turned picture.
void gather(const std::uint8_t* pixel, const PixelView view, auto size, MutableBytes out) {
  for (Index x = 0; x < std::ssize(out) / size; ++x) {
    for (Index byte = 0; byte < size; ++byte) {
      out[(x * size) + byte] = pixel[(x * view.pixel_step) + (byte * view.byte_step)];
    }
  }
}

// Copies RGB from pixels of four bytes, as libwebp gives them. Each fourth byte is overwritten
// next.
void drop_fourth_bytes(const std::uint8_t* pixels, MutableBytes out) {
  const Index last = (std::ssize(out) / 3) - 1;
#pragma GCC unroll 8
  for (Index x = 0; x < last; ++x) {
    std::memcpy(&out[3 * x], pixels + (4 * x), 4);
  }
  std::memcpy(&out[3 * last], pixels + (4 * last), 3);
}

}  // namespace

ReadRow PixelView::reader(Box region, int pixel_size) const {
  return [view = *this, region, pixel_size](Index y, MutableBytes out) {
    const std::uint8_t* first =
        view.origin + (((region.top + y) * view.row_step) + (region.left * view.pixel_step));
    if (view.pixel_step == pixel_size && (view.byte_step == 1 || pixel_size == 1)) {
      if (y + kRowsAhead < region.height) {
        prefetch({first + (kRowsAhead * view.row_step), out.size()});
      }
      std::memcpy(out.data(), first, out.size());
    } else if (pixel_size == 3 && view.pixel_step == 4 && view.byte_step == 1) {
      drop_fourth_bytes(first, out);
    } else {
      with_pixel_size(pixel_size, [&](auto size) { gather(first, view, size, out); });
    }
  };
}

void Resampling::prepare(const CropPlan& plan, Filter filter) {
  plan_ = plan;
  const auto& [crop, scaled, viewport, flip] = plan;
  down_.compute(side_of(crop.height, scaled.height, viewport.top, viewport.height), filter, false);
  across_.compute(side_of(crop.width, scaled.width, viewport.left, viewport.width), filter, flip);
}

void Renderer::render(const Resampling& resampling, const Style& style, ReadRow read_row,
                      Output out) {
  const Box viewport = resampling.plan_.viewport;
  const Size kept = {resampling.down_.outputs(), resampling.across_.outputs()};
  const Index top = std::max<Index>(-viewport.top, 0);
  Index left = std::max<Index>(-viewport.left, 0);
  if (resampling.plan_.flip) {
    left = viewport.width - kept.width - left;
  }

  const int pixel_size = style.pixel_size();
  resizer_.start(resampling.down_, resampling.across_, pixel_size, std::move(read_row));
  if (std::holds_alternative<std::span<float>>(out)) {
    repeat(style.gain, viewport.width, gains_);
    repeat(style.shift, viewport.width, shifts_);
  }
  const bool is_padded = kept.area() < viewport.size().area();
  repeat(style.fill, is_padded ? viewport.width : 0, padding_);

  for (Index y = 0; y < viewport.height; ++y) {
    const Index row = y * viewport.width * pixel_size;
    if (is_padded) {
      write(padding_, row, out);
    }
    if (top <= y && y < top + kept.height) {
      write(resizer_.row(y - top), row + (left * pixel_size), out);
    }
  }
}

void Renderer::write(Bytes levels, Index place, Output out) const {
  if (const auto* bytes = std::get_if<MutableBytes>(&out)) {
    std::ranges::copy(levels, bytes->subspan(place, levels.size()).begin());
  } else {
    const auto floats = std::get<std::span<float>>(out).subspan(place, levels.size());
    call_for_this_cpu<normalise>(levels, gains_.data(), shifts_.data(), floats.data());
  }
}

}  // namespace mmload
