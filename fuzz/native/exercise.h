// Takes one file through the native core in several ways, for the fuzzer and for other processors.
#pragma once

#include <algorithm>
#include <vector>

#include "chunk.h"
#include "png.h"

namespace mmload {

inline std::uint64_t fnv1a(Bytes bytes, std::uint64_t hash = 0xCBF29CE484222325) {
  for (const std::uint8_t byte : bytes) {
    hash = (hash ^ byte) * 0x100000001B3;
  }
  return hash;
}

// Takes any bytes for the inflated rows of a PNG, once each row has a valid filter.
inline std::uint64_t exercise_png(Bytes bytes, Index width, int pixel_size) {
  constexpr int kFilters = 5;
  const Index stride = 1 + (width * pixel_size);
  const Index height = std::ssize(bytes) / stride;
  std::vector<std::uint8_t> rows(bytes.begin(), bytes.begin() + (height * stride));
  for (Index y = 0; y < height; ++y) {
    rows[y * stride] %= kFilters;
  }
  std::vector<std::uint8_t> pixels(height * width * pixel_size);
  return height > 0 && unfilter_png(rows, height, pixel_size, pixels) ? fnv1a(pixels) : 0;
}

// Returns a hash of every status and output. The options come from the file's last bytes, which may
// follow its end marker, so that a fuzzer can change them on their own.
inline std::uint64_t exercise(Bytes file) {
  std::uint64_t choices = fnv1a(file.last(std::min<std::size_t>(file.size(), 8)));
  const auto choose = [&](Index count) {
    const auto choice = static_cast<Index>(choices % count);
    choices /= count;
    return choice;
  };
  const Size size = {1 + choose(40), 1 + choose(40)};
  const auto crop = static_cast<Crop>(choose(5));
  const Index channels = 1 + (2 * choose(2));
  ChunkOptions options = {
      .geometry = {size, crop, std::nullopt, {0.01, 1}, {0.5, 2}, 0.5},
      .style = {static_cast<Filter>(choose(4)), std::vector<std::uint8_t>(channels, 9),
                std::vector(channels, 0.017F), std::vector(channels, -2.1F)},
      .limits = {.file_size = 1 << 24, .pixels = 1 << 20, .decoded_size = 1 << 24},
  };
  if (crop <= Crop::kRandom && choose(2) == 1) {
    options.geometry.resize = 1 + choose(60);
  }

  std::vector<std::uint8_t> levels(size.area() * channels);
  std::vector<float> floats(levels.size());
  std::vector<Job> jobs(1 + choose(5));
  for (std::size_t index = 0; index < jobs.size(); ++index) {
    jobs[index].file = index == 3 ? file.first(file.size() / 2) : file;
    jobs[index].seed = choices + index;
  }
  jobs.front().out = std::span(floats);
  jobs.back().out = std::span(levels);
  Progress progress;
  decode_chunk(jobs, options, progress);

  std::uint64_t hash =
      fnv1a(levels, exercise_png(file, size.width, 1 + static_cast<int>(choose(4))));
  hash = fnv1a({reinterpret_cast<const std::uint8_t*>(floats.data()), 4 * floats.size()}, hash);
  for (const Job& job : jobs) {
    hash = fnv1a(job.whole, hash + static_cast<int>(job.status));
  }
  return hash;
}

}  // namespace mmload
