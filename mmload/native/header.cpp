#include "header.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <string_view>

namespace mmload {
namespace {

using namespace std::string_view_literals;

enum Marker : std::uint8_t {
  kBaselineFrame = 0xC0,
  kExtendedFrame = 0xC1,
  kHuffmanTables = 0xC4,
  kStartOfImage = 0xD8,
  kStartOfScan = 0xDA,
  kQuantizers = 0xDB,
  kRestartInterval = 0xDD,
  kJfif = 0xE0,
  kExif = 0xE1,
  kAdobe = 0xEE,
  kLastApplication = 0xEF,
  kComment = 0xFE,
};

constexpr int kTablesOfAKind = 4;
constexpr int kLongestSide = 65500;
constexpr int kMostSymbols = 256;

// Takes numbers and spans from the front of some bytes, and declines if they run out.
class Reader {
 public:
  explicit Reader(Bytes bytes, bool is_little_endian = false)
      : rest_(bytes), is_little_endian_(is_little_endian) {}

  [[nodiscard]] Bytes rest() const { return rest_; }
  [[nodiscard]] bool is_empty() const { return rest_.empty(); }

  Bytes take(Index count) {
    require(0 <= count && count <= std::ssize(rest_), Status::kDamaged);
    const Bytes taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }

  bool take_if(std::string_view prefix) {
    const bool matches =
        rest_.size() >= prefix.size() && std::equal(prefix.begin(), prefix.end(), rest_.begin());
    take(matches ? std::ssize(prefix) : 0);
    return matches;
  }

  int byte() { return take(1)[0]; }

  Index number(int length) {
    const Bytes digits = take(length);
    Index value = 0;
    for (int place = 0; place < length; ++place) {
      value = (value << 8) | digits[is_little_endian_ ? length - 1 - place : place];
    }
    return value;
  }

  std::pair<int, int> nibbles() {
    const int both = byte();
    return {both >> 4, both & 0x0F};
  }

 private:
  Bytes rest_;
  bool is_little_endian_;
};

// EXIF is a TIFF file, whose first directory may hold the orientation.
int orientation_in(Bytes tiff) {
  constexpr int kOrientationTag = 0x0112;
  constexpr int kShortType = 3;
  constexpr int kEntryLength = 12;

  const bool is_little_endian = Reader(tiff).take_if("II");
  require(is_little_endian || Reader(tiff).take_if("MM"), Status::kUnsupported);
  Reader start(tiff, is_little_endian);
  start.take(4);
  Reader directory(tiff, is_little_endian);
  directory.take(start.number(4));
  for (Index entries = directory.number(2); entries > 0; --entries) {
    Reader entry(directory.take(kEntryLength), is_little_endian);
    if (entry.number(2) == kOrientationTag) {
      const bool is_short = entry.number(2) == kShortType;
      entry.take(4);  // The count.
      const Index value = entry.number(is_short ? 2 : 4);
      return 1 <= value && value <= 8 ? static_cast<int>(value) : 1;
    }
  }
  return 1;
}

class HeaderParser {
 public:
  Header parse(Reader file) {
    require(file.byte() == kMarkerPrefix && file.byte() == kStartOfImage, Status::kUnsupported);
    while (true) {
      require(file.byte() == kMarkerPrefix, Status::kUnsupported);
      const int marker = file.byte();
      Reader segment(file.take(file.number(2) - 2));
      if (marker == kStartOfScan) {
        read_scan_start(segment);
        header_.scan = file.rest();
        return header_;
      }
      read_segment(marker, segment);
    }
  }

 private:
  void read_segment(int marker, Reader& segment) {
    switch (marker) {
      case kBaselineFrame:
      case kExtendedFrame:
        read_frame(segment);
        break;
      case kQuantizers:
        read_quantizers(segment);
        break;
      case kHuffmanTables:
        read_huffman_tables(segment);
        break;
      case kRestartInterval:
        header_.restart_interval = segment.number(2);
        break;
      default:
        read_metadata(marker, segment);
        return;
    }
    require(segment.is_empty(), Status::kDamaged);
  }

  void read_metadata(int marker, Reader& segment) {
    constexpr int kJfifLength = 9;
    constexpr int kAdobeTransformAt = 6;
    constexpr int kAdobeYCbCr = 1;

    const bool is_application = kJfif <= marker && marker <= kLastApplication;
    require(is_application || marker == kComment, Status::kUnsupported);
    if (marker == kJfif && segment.take_if("JFIF\0"sv)) {
      const int major_version = segment.take(kJfifLength)[0];
      require(major_version == 1, Status::kUnsupported);
    } else if (marker == kAdobe && segment.take_if("Adobe")) {
      segment.take(kAdobeTransformAt);
      may_be_rgb_ |= segment.byte() != kAdobeYCbCr;
    } else if (marker == kExif && segment.take_if("Exif\0\0"sv)) {
      require(!has_exif_, Status::kUnsupported);
      has_exif_ = true;
      header_.orientation = orientation_in(segment.rest());
    }
  }

  void read_frame(Reader& segment) {
    require(header_.component_count == 0, Status::kDamaged);
    const int bits_in_sample = segment.byte();
    Size& size = header_.size;
    size = {segment.number(2), segment.number(2)};
    const int count = segment.byte();
    require(bits_in_sample == 8 && (count == 1 || count == 3), Status::kUnsupported);
    require(size.area() > 0 && std::max(size.height, size.width) <= kLongestSide, Status::kDamaged);
    header_.component_count = count;
    for (int index = 0; index < count; ++index) {
      ids_.at(index) = segment.byte();
      const auto [across, down] = segment.nibbles();
      require(across * down > 0 && std::max(across, down) <= 2, Status::kUnsupported);
      // A lone component is not interleaved, so its MCU is one block whatever it claims.
      header_.components.at(index).blocks = count == 1 ? Size{1, 1} : Size{down, across};
      quantizer_slots_.at(index) = table_slot(segment.byte());
    }
  }

  void read_quantizers(Reader& segment) {
    while (!segment.is_empty()) {
      const auto [is_wide, slot] = segment.nibbles();
      require(is_wide <= 1, Status::kDamaged);
      for (std::uint16_t& quantizer : quantizers_.at(table_slot(slot)).emplace()) {
        quantizer = static_cast<std::uint16_t>(segment.number(1 + is_wide));
      }
    }
  }

  void read_huffman_tables(Reader& segment) {
    while (!segment.is_empty()) {
      const auto [is_ac, slot] = segment.nibbles();
      const Bytes counts = Reader(segment.rest()).take(kLongestCode);
      const int symbols = std::accumulate(counts.begin(), counts.end(), 0);
      require(is_ac <= 1 && symbols <= kMostSymbols, Status::kDamaged);
      auto& tables = is_ac == 1 ? ac_tables_ : dc_tables_;
      tables.at(table_slot(slot)) = segment.take(kLongestCode + symbols);
    }
  }

  // The one scan must hold every coefficient of every component, in the frame's order.
  void read_scan_start(Reader& segment) {
    const int count = header_.component_count;
    require(count > 0 && segment.byte() == count, Status::kUnsupported);
    for (int index = 0; index < count; ++index) {
      require(segment.byte() == ids_.at(index), Status::kUnsupported);
      const auto [dc_slot, ac_slot] = segment.nibbles();
      Component& component = header_.components.at(index);
      component.dc_table = dc_tables_.at(table_slot(dc_slot));
      component.ac_table = ac_tables_.at(table_slot(ac_slot));
      const auto& quantizers = quantizers_.at(quantizer_slots_.at(index));
      if (!quantizers || component.dc_table.empty() || component.ac_table.empty()) {
        throw Declined(Status::kUnsupported);
      }
      component.quantizers = *quantizers;
    }
    require(segment.take_if("\0\x3F\0"sv) && segment.is_empty(), Status::kUnsupported);
    require(count == 1 || is_ordinary_colour(), Status::kUnsupported);
  }

  [[nodiscard]] bool is_ordinary_colour() const {
    const Size luma = header_.components[0].blocks;
    const Size blue = header_.components[1].blocks;
    const Size red = header_.components[2].blocks;
    const bool ids_differ = ids_[0] != ids_[1] && ids_[1] != ids_[2] && ids_[0] != ids_[2];
    return ids_differ && ids_[0] != 'R' && !may_be_rgb_ && blue.height == red.height &&
           blue.width == red.width && blue.height <= luma.height && blue.width <= luma.width &&
           header_.blocks_in_mcu() <= kMostBlocksInMcu;
  }

  static int table_slot(int slot) {
    require(slot < kTablesOfAKind, Status::kDamaged);
    return slot;
  }

  Header header_;
  std::array<int, kMostComponents> ids_{};
  std::array<int, kMostComponents> quantizer_slots_{};
  std::array<std::optional<std::array<std::uint16_t, kBlockSize>>, kTablesOfAKind> quantizers_;
  std::array<Bytes, kTablesOfAKind> dc_tables_;
  std::array<Bytes, kTablesOfAKind> ac_tables_;
  bool has_exif_ = false;
  bool may_be_rgb_ = false;
};

}  // namespace

Header parse_header(Bytes file) { return HeaderParser().parse(Reader(file)); }

}  // namespace mmload
