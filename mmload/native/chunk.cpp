#include "chunk.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <memory>
#include <new>

#include "colour.h"
#include "entropy.h"
#include "header.h"
#include "huffman.h"
#include "planes.h"
#include "progressive.h"

namespace mmload {
namespace {

constexpr Index kBytesInCall = Index{128} << 20;
constexpr Index kMostBytesKept = Index{96} << 20;  // Enough for photos of 12 megapixels.

// An EXIF orientation, as the steps that make the stored picture upright.
struct Turn {
  bool transposes = false;  // This comes first.
  bool mirrors_x = false;
  bool mirrors_y = false;

  static Turn of(int orientation) {
    return {orientation >= 5, orientation % 4 >= 2, orientation % 4 == 3 || orientation % 4 == 0};
  }

  [[nodiscard]] bool is_none() const { return !transposes && !mirrors_x && !mirrors_y; }

  // Returns where a box of the upright picture lies in the stored one.
  [[nodiscard]] Box stored(Box box, Size upright) const {
    box.top = mirrors_y ? upright.height - box.bottom() : box.top;
    box.left = mirrors_x ? upright.width - box.right() : box.left;
    return transposes ? Box{box.left, box.top, box.width, box.height} : box;
  }

  // Returns a view of stored pixels, in which they are upright and have this size.
  [[nodiscard]] PixelView upright(PixelView view, Size size) const {
    if (transposes) {
      std::swap(view.row_step, view.pixel_step);
    }
    if (mirrors_x) {
      view.origin += (size.width - 1) * view.pixel_step;
      view.pixel_step = -view.pixel_step;
    }
    if (mirrors_y) {
      view.origin += (size.height - 1) * view.row_step;
      view.row_step = -view.row_step;
    }
    return view;
  }
};

// All that a file in progress has besides its `Scan`.
struct Picture {
  Job* job = nullptr;
  Turn turn;
  Resampling resampling;
  Planes planes;
};

// One thread's memory. The files in progress fill the first `live` lanes.
struct Workspace {
  std::array<Scan, kLanes> scans;
  std::array<Picture, kLanes> pictures;
  HuffmanTables tables;
  ProgressiveDecoder progressive;
  ColourConverter colour;
  Renderer renderer;
  Resampling resampling;  // For `render_pixels`.
  std::vector<std::uint8_t> file;
  std::vector<std::uint8_t> unturned;

  [[nodiscard]] Index memory() const {
    Index total =
        memory_of(file, unturned) + progressive.memory() + renderer.memory() + resampling.memory();
    for (int lane = 0; lane < kLanes; ++lane) {
      const Picture& picture = pictures[lane];
      total += scans[lane].memory() + picture.planes.memory() + picture.resampling.memory();
    }
    return total;
  }
};

// Lends the thread's workspace to a function, and frees it afterwards if it has grown large.
template <typename Function>
void with_workspace(const Function& function) {
  thread_local std::unique_ptr<Workspace> kept;
  auto workspace = kept ? std::move(kept) : std::make_unique<Workspace>();
  function(*workspace);
  if (workspace->memory() <= kMostBytesKept) {
    kept = std::move(workspace);
  }
}

// The same limits as Python's, which count the largest height and width while resizing.
void check_limits(Size stored, const Job& job, const Limits& limits) {
  const Index height = std::max(job.size.height, job.plan.viewport.height);
  const Index width = std::max(job.size.width, job.plan.viewport.width);
  const Index most_pixels = limits.decoded_size / 3;
  require(stored.area() <= std::min(limits.pixels, most_pixels) && height <= most_pixels / width,
          Status::kOverLimit);
}

// Calls a function, and returns whether it got through. If not, the job's status says why.
bool attempt(Job& job, const auto& function) {
  try {
    function();
    return true;
  } catch (const Declined& declined) {
    job.status = declined.status;
  } catch (const std::bad_alloc&) {
    job.status = Status::kOverLimit;
  }
  return false;
}

class ChunkDecoder {
 public:
  ChunkDecoder(std::span<Job> jobs, const ChunkOptions& options, Progress& progress,
               Workspace& workspace)
      : jobs_(jobs), options_(options), progress_(progress), space_(workspace) {}

  ChunkReport run() {
    fill_lanes();
    while (live_ > 0 && !progress_.is_cancelled.load(std::memory_order_relaxed)) {
      const int lane = decode_in_lockstep(std::span(space_.scans).first(live_), space_.tables);
      if (!take_run(lane) && !start_next(lane)) {
        --live_;
        std::swap(space_.scans[lane], space_.scans[live_]);
        std::swap(space_.pictures[lane], space_.pictures[live_]);
      }
    }
    return report_;
  }

 private:
  void fill_lanes() {
    while (live_ < kLanes && start_next(live_)) {
      ++live_;
    }
  }

  // Puts the next baseline file that can be decoded into a lane, or returns false if there is none.
  // Progressive files are finished on the way.
  bool start_next(int lane) {
    while (report_.jobs < std::ssize(jobs_) && bytes_taken_ < kBytesInCall &&
           !progress_.is_cancelled.load(std::memory_order_relaxed)) {
      progress_.job.store(report_.jobs, std::memory_order_relaxed);
      Job& job = jobs_[report_.jobs++];
      if (attempt(job, [&] { start(job, lane); }) && job.status != Status::kDone) {
        return true;
      }
    }
    return false;
  }

  void start(Job& job, int lane) {
    const Bytes file = read(job);
    bytes_taken_ += std::ssize(file);
    const Header header = parse_header(file);

    Picture& picture = space_.pictures[lane];
    picture.job = &job;
    picture.turn = Turn::of(options_.turns_upright ? header.orientation : 1);
    const bool is_filtered = options_.style.filter != Filter::kNearest;
    job.reduction = is_filtered ? reduction_for(options_.geometry, header.size) : 1;
    const Size reduced = {header.size.height / job.reduction, header.size.width / job.reduction};
    job.size = picture.turn.transposes ? reduced.transposed() : reduced;
    job.plan = plan_crop(options_.geometry, job.size, job.seed);
    check_limits(header.size, job, options_.limits);

    if (header.is_progressive) {
      space_.progressive.start(header);
    } else {
      space_.scans[lane].start(header, space_.tables, tables_of_other_lanes(lane));
    }
    const Box all = {0, 0, job.size.height, job.size.width};
    picture.resampling.prepare(job.out ? job.plan : CropPlan{all, job.size, all},
                               options_.style.filter);
    picture.planes.start(header, job.reduction,
                         picture.turn.stored(picture.resampling.region(), job.size));
    bytes_taken_ += picture.planes.size() + (job.out ? 0 : whole_size(job));
    if (header.is_progressive) {
      // Every scan visits every block, so all of them count, whatever the crop and the reduction.
      bytes_taken_ += header.blocks() * kBlockSize * Index{sizeof(std::int16_t)};
      space_.progressive.decode(picture.planes, progress_.is_cancelled);
      finish(picture);
    }
  }

  Bytes read(const Job& job) {
    if (const auto* bytes = std::get_if<Bytes>(&job.file)) {
      return *bytes;
    }
    const auto before = std::chrono::steady_clock::now();
    const Bytes bytes =
        reader_.read(std::get<FileRange>(job.file), options_.limits.file_size, space_.file);
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - before;
    report_.seconds_reading += took.count();
    return bytes;
  }

  [[nodiscard]] HuffmanTables::Slots tables_of_other_lanes(int lane) const {
    HuffmanTables::Slots busy;
    for (int other = 0; other < live_; ++other) {
      busy |= other == lane ? 0 : space_.scans[other].slots();
    }
    return busy;
  }

  // Takes the blocks of a lane that has stopped. Returns whether its file has more.
  bool take_run(int lane) {
    Scan& scan = space_.scans[lane];
    Picture& picture = space_.pictures[lane];
    const bool is_sound = attempt(*picture.job, [&] {
      picture.planes.add(scan.finish_run());
      scan.is_done() ? finish(picture)
                     : scan.start_run(picture.planes.needs_any(scan.most_blocks_in_run()));
    });
    return is_sound && !scan.is_done();
  }

  void finish(const Picture& picture) {
    Job& job = *picture.job;
    progress_.job.store(&job - jobs_.data(), std::memory_order_relaxed);
    const Output out = job.out ? *job.out : scratch(job.whole, whole_size(job));
    space_.renderer.render(picture.resampling, options_.style, upright_rows(picture), out);
    job.status = Status::kDone;
  }

  // Colour is converted row by row as the resizer asks, unless the picture must be turned first.
  ReadRow upright_rows(const Picture& picture) {
    const int channels = options_.style.pixel_size();
    const Box region = picture.resampling.region();
    const Box stored = picture.turn.stored(region, picture.job->size);
    ColourConverter& colour = space_.colour;
    colour.start(picture.planes.planes(), picture.job->reduction, channels);
    const auto stored_rows = [&colour, stored](Index y, MutableBytes out) {
      colour.convert_row(stored.top + y, stored.left, out);
    };
    if (picture.turn.is_none()) {
      return stored_rows;
    }
    const Index row_size = stored.width * channels;
    const MutableBytes pixels = scratch(space_.unturned, stored.height * row_size);
    for (Index y = 0; y < stored.height; ++y) {
      stored_rows(y, pixels.subspan(y * row_size, row_size));
    }
    const PixelView view = picture.turn.upright({pixels.data(), row_size, channels}, region.size());
    return view.reader({0, 0, region.height, region.width}, channels);
  }

  [[nodiscard]] Index whole_size(const Job& job) const {
    return job.size.area() * options_.style.pixel_size();
  }

  std::span<Job> jobs_;
  const ChunkOptions& options_;
  Progress& progress_;
  Workspace& space_;
  FileReader reader_;
  int live_ = 0;
  Index bytes_taken_ = 0;
  ChunkReport report_;
};

}  // namespace

ChunkReport decode_chunk(std::span<Job> jobs, const ChunkOptions& options, Progress& progress) {
  ChunkReport report;
  with_workspace([&](Workspace& workspace) {
    report = ChunkDecoder(jobs, options, progress, workspace).run();
  });
  return report;
}

void render_pixels(const PixelView& pixels, const CropPlan& plan, const Style& style, Output out) {
  with_workspace([&](Workspace& workspace) {
    workspace.resampling.prepare(plan, style.filter);
    const ReadRow rows = pixels.reader(workspace.resampling.region(), style.pixel_size());
    workspace.renderer.render(workspace.resampling, style, rows, out);
  });
}

}  // namespace mmload
