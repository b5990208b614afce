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

// Keeps the last file open, since the next range often lies in the same shard.
class FileReader {
 public:
  FileReader() = default;
  FileReader(const FileReader&) = delete;
  FileReader& operator=(const FileReader&) = delete;
  ~FileReader() { close_file(); }

  // Returns the range's bytes, which lie in `memory`. Declines on any trouble, or past `most`
  // bytes.
  Bytes read(const FileRange& range, Index most, std::vector<std::uint8_t>& memory);

 private:
  void open_file(const std::string& path);
  void close_file();

  std::string path_;
  int descriptor_ = -1;
};

}  // namespace mmload
