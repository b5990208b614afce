// Parses the segments of a baseline JPEG that come before its scan.
#pragma once

#include <array>

#include "basics.h"

namespace mmload {

inline constexpr int kBlockSide = 8;
inline constexpr int kBlockSize = kBlockSide * kBlockSide;
inline constexpr int kMostComponents = 3;
inline constexpr int kMostBlocksInMcu = 10;
inline constexpr int kLongestCode = 16;

inline constexpr std::uint8_t kMarkerPrefix = 0xFF;

// Grey, or one of Y, Cb and Cr.
struct Component {
  Size blocks;  // In each MCU (minimum coded unit), the tile that the scan is made of.
  std::array<std::uint16_t, kBlockSize> quantizers{};  // In zigzag order.
  // A Huffman table as the file stores it: how many codes have each length, then their symbols.
  Bytes dc_table;
  Bytes ac_table;
};

// Its spans point into the file.
struct Header {
  Size size;
  int orientation = 1;         // EXIF's, from 1 to 8.
  Index restart_interval = 0;  // In MCUs, or 0 for none.
  int component_count = 0;
  std::array<Component, kMostComponents> components;
  Bytes scan;  // The rest of the file.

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
};

// Declines every header that libjpeg would refuse or warn about, and any that is merely unusual.
Header parse_header(Bytes file);

}  // namespace mmload
