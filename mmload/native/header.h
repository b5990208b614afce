// Parses the segments of a JPEG that come before each of its scans.
#pragma once

#include <array>

#include "basics.h"

namespace mmload {

inline constexpr int kBlockSide = 8;
inline constexpr int kBlockSize = kBlockSide * kBlockSide;
inline constexpr int kMostComponents = 3;
inline constexpr int kMostBlocksInMcu = 10;
inline constexpr int kLongestCode = 16;
inline constexpr int kTablesOfAKind = 4;

inline constexpr std::uint8_t kMarkerPrefix = 0xFF;

// Grey, or one of Y, Cb and Cr.
struct Component {
  int id = 0;
  Size blocks;  // In each MCU (minimum coded unit), the tile that the scan is made of.
  std::array<std::uint16_t, kBlockSize> quantizers{};  // In zigzag order.
  bool is_in_scan = false;
  // A Huffman table as the file stores it: how many codes have each length, then their symbols.
  Bytes dc_table;
  Bytes ac_table;
};

// What a scan holds of each block. A baseline file's only scan holds everything.
struct Band {
  int first = 0;  // This and the next are coefficients, in zigzag order.
  int last = 0;
  int low_bit = 0;       // The bits below it come in later scans.
  bool refines = false;  // Whether earlier scans gave all the bits above `low_bit`.
};

// It describes the file, and one of its scans. Its spans point into the file.
struct Header {
  Size size;
  int orientation = 1;         // EXIF's, from 1 to 8.
  Index restart_interval = 0;  // In MCUs, or 0 for none.
  bool is_progressive = false;
  int component_count = 0;
  std::array<Component, kMostComponents> components;
  Band band;
  Bytes scan;  // The rest of the file.
  // The Huffman tables so far, by slot, which a later scan may use too.
  std::array<Bytes, kTablesOfAKind> dc_tables;
  std::array<Bytes, kTablesOfAKind> ac_tables;

  // The first component is never subsampled, so it spans the MCU.
  [[nodiscard]] Size mcu_size() const {
    return {components[0].blocks.height * kBlockSide, components[0].blocks.width * kBlockSide};
  }
  [[nodiscard]] Size mcus() const {
    return {divide_up(size.height, mcu_size().height), divide_up(size.width, mcu_size().width)};
  }
  // Components that the file lacks have no blocks.
  [[nodiscard]] Index blocks_in_mcu() const {
    return components[0].blocks.area() + components[1].blocks.area() + components[2].blocks.area();
  }
  [[nodiscard]] Index blocks() const { return mcus().area() * blocks_in_mcu(); }
};

// Declines every header that libjpeg would refuse or warn about, and any that is merely unusual.
// Colour profiles are not read, so a bad one does no harm.
Header parse_header(Bytes file);

// Each of these takes the part of the file that follows a scan.
bool is_end_of_image(Bytes rest);
void parse_next_scan(Bytes rest, Header& header);

}  // namespace mmload
