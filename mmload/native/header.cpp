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
  kProgressiveFrame = 0xC2,
  kHuffmanTables = 0xC4,
  kStartOfImage = 0xD8,
  kEndOfImage = 0xD9,
  kStartOfScan = 0xDA,
  kQuantizers = 0xDB,
  kRestartInterval = 0xDD,
  kJfif = 0xE0,
  kExif = 0xE1,
  kAdobe = 0xEE,
  kLastApplication = 0xEF,
  kComment = 0xFE,
};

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

int table_slot(int slot) {
  require(slot < kTablesOfAKind, Status::kDamaged);
  return slot;
}

void read_huffman_tables(Reader& segment, Header& header) {
  while (!segment.is_empty()) {
    const auto [is_ac, slot] = segment.nibbles();
    const Bytes counts = Reader(segment.rest()).take(kLongestCode);
    const int symbols = std::accumulate(counts.begin(), counts.end(), 0);
    require(is_ac <= 1 && symbols <= kMostSymbols, Status::kDamaged);
    auto& tables = is_ac == 1 ? header.ac_tables : header.dc_tables;
    tables.at(table_slot(slot)) = segment.take(kLongestCode + symbols);
  }
}

// A progressive scan holds the DC coefficients of any components, or AC coefficients of just one.
Band read_progressive_band(Reader& segment, int components) {
  constexpr int kHighestBit = 13;

  const int first = segment.byte();
  const int last = segment.byte();
  const auto [earlier_low_bit, low_bit] = segment.nibbles();
  require(first == 0 ? last == 0 : first <= last && last < kBlockSize && components == 1,
          Status::kDamaged);
  require(low_bit <= kHighestBit && (earlier_low_bit == 0 || earlier_low_bit == low_bit + 1),
          Status::kDamaged);
  return {.first = first, .last = last, .low_bit = low_bit, .refines = earlier_low_bit != 0};
}

// The scan's components must come in the frame's order.
void read_scan_start(Reader& segment, Header& header) {
  const int count = segment.byte();
  Reader members(segment.take(Index{2} * count));
  for (Component& component : std::span(header.components).first(header.component_count)) {
    component.is_in_scan = !members.is_empty() && Reader(members).byte() == component.id;
    if (component.is_in_scan) {
      members.take(1);
      const auto [dc_slot, ac_slot] = members.nibbles();
      component.dc_table = header.dc_tables.at(table_slot(dc_slot));
      component.ac_table = header.ac_tables.at(table_slot(ac_slot));
    }
  }
  require(count > 0 && members.is_empty(), Status::kUnsupported);
  if (header.is_progressive) {
    header.band = read_progressive_band(segment, count);
  } else {
    require(count == header.component_count && segment.take_if("\0\x3F\0"sv), Status::kUnsupported);
  }
}

// Reads the segments up to a scan. `read_other` gets those that are allowed only before the first.
void read_to_scan(Reader file, Header& header, const auto& read_other) {
  for (int marker = 0; marker != kStartOfScan;) {
    require(file.byte() == kMarkerPrefix, Status::kUnsupported);
    marker = file.byte();
    Reader segment(file.take(file.number(2) - 2));
    switch (marker) {
      case kStartOfScan:
        read_scan_start(segment, header);
        break;
      case kHuffmanTables:
        read_huffman_tables(segment, header);
        break;
      case kRestartInterval:
        header.restart_interval = segment.number(2);
        break;
      default:
        read_other(marker, segment);
    }
    require(segment.is_empty(), Status::kDamaged);
  }
  header.scan = file.rest();
}

class HeaderParser {
 public:
  Header parse(Reader file) {
    require(file.byte() == kMarkerPrefix && file.byte() == kStartOfImage, Status::kUnsupported);
    read_to_scan(file, header_,
                 [&](int marker, Reader& segment) { read_segment(marker, segment); });
    for (int index = 0; index < header_.component_count; ++index) {
      const auto& quantizers = quantizers_.at(quantizer_slots_.at(index));
      if (!quantizers) {
        throw Declined(Status::kUnsupported);
      }
      header_.components.at(index).quantizers = *quantizers;
    }
    require(header_.component_count == 1 || is_ordinary_colour(), Status::kUnsupported);
    return header_;
  }

 private:
  void read_segment(int marker, Reader& segment) {
    switch (marker) {
      case kBaselineFrame:
      case kExtendedFrame:
      case kProgressiveFrame:
        read_frame(segment);
        header_.is_progressive = marker == kProgressiveFrame;
        break;
      case kQuantizers:
        read_quantizers(segment);
        break;
      default:
        read_metadata(marker, segment);
        segment.take(std::ssize(segment.rest()));
    }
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
      header_.components.at(index).id = segment.byte();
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

  [[nodiscard]] bool is_ordinary_colour() const {
    const auto& [luma, blue, red] = header_.components;
    const bool ids_differ = luma.id != blue.id && blue.id != red.id && luma.id != red.id;
    const Size chroma = blue.blocks;
    return ids_differ && luma.id != 'R' && !may_be_rgb_ && chroma.height == red.blocks.height &&
           chroma.width == red.blocks.width && chroma.height <= luma.blocks.height &&
           chroma.width <= luma.blocks.width && header_.blocks_in_mcu() <= kMostBlocksInMcu;
  }

  Header header_;
  std::array<int, kMostComponents> quantizer_slots_{};
  std::array<std::optional<std::array<std::uint16_t, kBlockSize>>, kTablesOfAKind> quantizers_;
  bool has_exif_ = false;
  bool may_be_rgb_ = false;
};

}  // namespace

Header parse_header(Bytes file) { return HeaderParser().parse(Reader(file)); }

bool is_end_of_image(Bytes rest) {
  return Reader(rest).number(2) == ((kMarkerPrefix << 8) | kEndOfImage);
}

void parse_next_scan(Bytes rest, Header& header) {
  read_to_scan(Reader(rest), header, [](int, Reader&) { throw Declined(Status::kUnsupported); });
}

}  // namespace mmload
