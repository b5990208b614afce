// Reads local files, with the checks of the built-in local adapter.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "basics.h"

namespace mmload {

// Part of a file. With no `stop`, it runs to the end.
struct FileRange {
  std::string path;
  Index start = 0;
  std::optional<Index> stop;
  std::optional<std::string> version;  // The size and time that the file must still have.
};

// Returns the range's bytes, which lie in `memory`. Declines on any trouble, or past `most` bytes.
Bytes read_range(const FileRange& range, Index most, std::vector<std::uint8_t>& memory);

}  // namespace mmload
