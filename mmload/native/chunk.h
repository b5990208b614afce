// Takes a chunk of JPEG files through all stages, several at a time.
#pragma once

#include <atomic>
#include <optional>
#include <variant>
#include <vector>

#include "basics.h"
#include "crops.h"
#include "reads.h"
#include "render.h"

namespace mmload {

// A file past one of these is declined before any memory is taken for it.
struct Limits {
  Index file_size = 0;
  Index pixels = 0;
  Index decoded_size = 0;
};

struct ChunkOptions {
  Geometry geometry;
  Style style;  // Its pixels are RGB or grey.
  bool turns_upright = true;
  Limits limits;
};

// One file, and what became of it.
struct Job {
  std::variant<Bytes, FileRange> file;
  std::uint64_t seed = 0;
  // Where its crop goes, which has the geometry's size. Without one, it gets `whole`.
  std::optional<Output> out;

  Status status = Status::kCancelled;
  CropPlan plan;  // In the pixels of the upright picture, after its reduction.
  int reduction = 1;
  Size size;                        // Of that picture.
  std::vector<std::uint8_t> whole;  // Its pixels.
};

// What other threads may read and write while a chunk is decoded.
struct Progress {
  std::atomic<Index> job = 0;  // The one that was last worked on.
  std::atomic<bool> is_cancelled = false;
};

struct ChunkReport {
  Index jobs = 0;  // How many were tried, from the first on.
  double seconds_reading = 0;
};

// Tries at least one job, and goes on until the pictures have taken a set amount of memory. That
// bounds the memory and the time of a call. Each thread keeps its scratch memory between calls.
ChunkReport decode_chunk(std::span<Job> jobs, const ChunkOptions& options, Progress& progress);

// Renders pixels that something else has decoded. The plan's crop must lie inside them.
void render_pixels(const PixelView& pixels, const CropPlan& plan, const Style& style, Output out);

}  // namespace mmload
