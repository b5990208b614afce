#include "reads.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>

namespace mmload {
namespace {

// This must spell a version as the local adapter does.
std::string version_of(const struct stat& status) {
#ifdef __APPLE__
  const timespec modified = status.st_mtimespec;
#else
  const timespec modified = status.st_mtim;
#endif
  // Unsigned, so that an absurd date wraps and merely fails to match.
  const auto nanoseconds = (static_cast<std::uint64_t>(modified.tv_sec) * 1'000'000'000) +
                           static_cast<std::uint64_t>(modified.tv_nsec);
  return std::to_string(status.st_size) + "-" + std::to_string(nanoseconds);
}

}  // namespace

void FileReader::open_file(const std::string& path) {
  if (descriptor_ < 0 || path != path_) {
    close_file();
    require(path.find('\0') == std::string::npos, Status::kUnreadable);
    path_ = path;
    // O_NONBLOCK, since opening a named pipe must not wait.
    descriptor_ = open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    require(descriptor_ >= 0, Status::kUnreadable);
  }
}

void FileReader::close_file() {
  if (descriptor_ >= 0) {
    close(std::exchange(descriptor_, -1));
  }
}

Bytes FileReader::read(const FileRange& range, Index most, std::vector<std::uint8_t>& memory) {
  open_file(range.path);
  struct stat status{};
  require(fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode), Status::kUnreadable);
  require(!range.version || range.version == version_of(status), Status::kUnreadable);
  const Index stop = range.stop.value_or(status.st_size);
  require(0 <= range.start && range.start <= stop && stop <= status.st_size, Status::kUnreadable);
  require(stop - range.start <= most, Status::kOverLimit);

  const MutableBytes bytes = scratch(memory, stop - range.start);
  for (MutableBytes rest = bytes; !rest.empty();) {
    const Index count = pread(descriptor_, rest.data(), rest.size(), stop - std::ssize(rest));
    require(count > 0, Status::kUnreadable);
    rest = rest.subspan(count);
  }
  return bytes;
}

}  // namespace mmload
