#include "progressive.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "huffman.h"
#include "simd.h"

namespace mmload {
namespace {

constexpr int kNoScanYet = -1;

// Each scan visits every block, however few bytes it has. Encoders write about ten.
constexpr int kMostScans = 64;

// Finds the code that some bits begin with.
class CodeTable {
 public:
  void build(Bytes stored, bool is_dc) {
    codebook_.read(stored, is_dc);
    short_codes_ = {};
    for (const Code& code : codebook_.codes()) {
      if (const int spare_bits = kLookupBits - code.length; spare_bits >= 0) {
        std::fill_n(&short_codes_[code.bits << spare_bits], 1 << spare_bits, code);
      }
    }
  }

  [[nodiscard]] MMLOAD_INLINE Code find(std::uint64_t bits) const {
    const Code code = short_codes_[bits >> (64 - kLookupBits)];
    return code.length != 0 ? code : find_long(bits);
  }

 private:
  [[nodiscard, gnu::cold, gnu::noinline]] Code find_long(std::uint64_t bits) const {
    if (const auto code = codebook_.search(bits, kLookupBits + 1)) {
      return *code;
    }
    throw Declined(Status::kDamaged);
  }

  Codebook codebook_;
  std::array<Code, kTableSize> short_codes_;
};

// Returns the first `count` of some bits, which may be none.
MMLOAD_INLINE std::uint64_t top(std::uint64_t bits, int count) { return bits >> 1 >> (63 - count); }

// Returns the coefficient that the first `count` of some bits stand for.
MMLOAD_INLINE int coefficient_in(std::uint64_t bits, int count) {
  const int if_negative = static_cast<int>(bits >> 63) - 1;
  return static_cast<int>(top(bits, count)) + (if_negative & (1 - (1 << count)));
}

// One block of a component. The set of its coefficients that are not zero is a bit mask.
struct BlockState {
  std::uint64_t& nonzero;
  std::span<std::int16_t, kBlockSize> values;
  bool is_held;  // If not, `values` are scratch.
};

// Decodes the blocks of one restart interval, in the way that the scan's band asks for.
//
// It checks no bounds in the data. A block takes at most `kMostBytesInBlock`, the caller checks the
// position after each, and the data has that much padding.
class BlockDecoder {
 public:
  static constexpr Index kMostBytesInBlock = (kBlockSize * (kLongestToken + 1) / 8) + 16;

  BlockDecoder(const std::uint8_t* bytes, Index position, Band band)
      : bytes_(bytes), position_(position), band_(band) {}

  [[nodiscard]] Index position() const { return position_; }
  [[nodiscard]] bool expects_more_blocks() const { return ended_blocks_ > 0; }

  MMLOAD_INLINE void decode(BlockState block, int component, const CodeTable& table) {
    if (band_.first > 0) {
      band_.refines ? refine_ac(block, table) : start_ac(block, table);
    } else if (band_.refines) {
      block.values[0] = static_cast<std::int16_t>(block.values[0] | (take(1) << band_.low_bit));
    } else {
      start_dc(block, last_dcs_[component], table);
    }
  }

 private:
  struct Token {
    Code code;
    std::uint64_t bits;  // Those that follow the code.
  };

  MMLOAD_INLINE Token take_token(const CodeTable& table) {
    const std::uint64_t bits = bits_from(bytes_, position_);
    const Code code = table.find(bits);
    position_ += code.length + code.coefficient_length();
    return {code, bits << code.length};
  }

  MMLOAD_INLINE std::uint64_t take(int count) {
    std::uint64_t bits = bits_from(bytes_, position_);
    if (count > kRealBits) [[unlikely]] {
      bits |= bits_from(bytes_, position_ + kRealBits) >> kRealBits;
    }
    position_ += count;
    return top(bits, count);
  }

  // One code can end this block and many that follow, which the standard calls an EOB run.
  MMLOAD_INLINE void end_blocks(Code code) {
    ended_blocks_ = (Index{1} << code.zeros()) + static_cast<Index>(take(code.zeros()));
  }

  // A DC coefficient is stored as its difference from the component's last.
  MMLOAD_INLINE void start_dc(BlockState block, int& last_dc, const CodeTable& table) {
    const auto [code, bits] = take_token(table);
    last_dc += coefficient_in(bits, code.coefficient_length());
    require(std::in_range<std::int16_t>(last_dc << band_.low_bit), Status::kDamaged);
    block.values[0] = static_cast<std::int16_t>(last_dc << band_.low_bit);
  }

  MMLOAD_INLINE void start_ac(BlockState block, const CodeTable& table) {
    std::uint64_t nonzero = block.nonzero;
    for (int place = band_.first; ended_blocks_ == 0 && place <= band_.last; ++place) {
      const auto [code, bits] = take_token(table);
      if (code.ends_block()) {
        end_blocks(code);
        break;
      }
      const int length = code.coefficient_length();
      place += code.zeros();
      require(place <= band_.last && length + band_.low_bit < 16, Status::kDamaged);
      block.values[place] =
          static_cast<std::int16_t>(coefficient_in(bits, length) << band_.low_bit);
      nonzero |= static_cast<std::uint64_t>(length != 0) << place;
    }
    block.nonzero = nonzero;
    ended_blocks_ -= ended_blocks_ > 0 ? 1 : 0;
  }

  // This scan gives one more bit. A token says that one of the zeros becomes 1 or -1, and how many
  // zeros come before it. It is followed by a correction bit for each coefficient on the way that
  // was not zero. libjpeg walks the coefficients, with two unpredictable branches for each. Here
  // masks count them, and the correction bits are taken together.
  MMLOAD_INLINE void refine_ac(BlockState block, const CodeTable& table) {
    std::uint64_t ahead = (~0ULL << band_.first) & (~0ULL >> (63 - band_.last));
    const std::uint64_t earlier = block.nonzero & ahead;
    std::uint64_t nonzero = block.nonzero;
    std::uint64_t corrections = 0;
    const auto pass = [&](std::uint64_t places) {
      const int count = std::popcount(earlier & ahead & places);
      corrections = (corrections << count) | take(count);
      ahead &= ~places;
    };
    while (ended_blocks_ == 0 && ahead != 0) {
      const auto [code, bits] = take_token(table);
      if (code.ends_block()) {
        end_blocks(code);
        break;
      }
      const std::uint64_t zeros = without_lowest(ahead & ~earlier, code.zeros());
      const int length = code.coefficient_length();
      require(zeros != 0 && length <= 1, Status::kDamaged);
      const int place = std::countr_zero(zeros);
      block.values[place] =
          static_cast<std::int16_t>(coefficient_in(bits, length) << band_.low_bit);
      nonzero |= static_cast<std::uint64_t>(length) << place;
      pass(zeros ^ (zeros - 1));
    }
    pass(ahead);
    block.nonzero = nonzero;
    ended_blocks_ -= ended_blocks_ > 0 ? 1 : 0;
    if (block.is_held) {
      correct(block, earlier, corrections);
    }
  }

  // Returns a mask without its lowest `count` bits. Small counts are usual, and take no branch.
  MMLOAD_INLINE static std::uint64_t without_lowest(std::uint64_t mask, int count) {
    constexpr int kUsual = 4;
    const unsigned drops = (1U << count) - 1;
    for (int turn = 0; turn < kUsual; ++turn) {
      mask &= mask - ((drops >> turn) & 1);
    }
    for (; count > kUsual; --count) {
      mask &= mask - 1;
    }
    return mask;
  }

  // A correction bit of 1 moves its coefficient away from zero. The last place has the lowest bit.
  MMLOAD_INLINE void correct(BlockState block, std::uint64_t places, std::uint64_t bits) const {
    for (int left = std::popcount(places); left > 0; places &= places - 1) {
      std::int16_t& value = block.values[std::countr_zero(places)];
      const int step = static_cast<int>((bits >> --left) & 1) << band_.low_bit;
      value = static_cast<std::int16_t>(value + (step * ((value >> 15) | 1)));
    }
  }

  const std::uint8_t* bytes_;
  Index position_;
  Band band_;
  Index ended_blocks_ = 0;  // How many blocks have no more tokens, counting the current one.
  std::array<int, kMostComponents> last_dcs_{};
};

// How one scan is laid out.
struct ScanPlan {
  struct Member {
    int component = 0;
    Size blocks;  // In each of the scan's MCUs.
    CodeTable table;
  };

  explicit ScanPlan(const Header& header) : band(header.band), mcus(header.mcus()) {
    for (int index = 0; index < header.component_count; ++index) {
      if (const Component& component = header.components[index]; component.is_in_scan) {
        Member& member = members.emplace_back();
        member.component = index;
        member.blocks = component.blocks;
        if (band.first > 0 || !band.refines) {
          member.table.build(band.first > 0 ? component.ac_table : component.dc_table,
                             band.first == 0);
        }
      }
    }
    // A lone component comes block by block, and without the blocks that only fill up an MCU.
    if (members.size() == 1) {
      const Size blocks = std::exchange(members[0].blocks, {1, 1});
      mcus = {divide_up(header.size.height * blocks.height, header.mcu_size().height),
              divide_up(header.size.width * blocks.width, header.mcu_size().width)};
    }
    mcus_in_interval = header.restart_interval > 0 ? header.restart_interval : mcus.area();
  }

  [[nodiscard]] Index intervals() const { return divide_up(mcus.area(), mcus_in_interval); }

  Band band;
  Size mcus;
  Index mcus_in_interval = 0;
  std::vector<Member> members;
};

MMLOAD_INLINE BlockState block_at(Coefficients& component, Index y, Index x,
                                  std::span<std::int16_t, kBlockSize> scratch) {
  const Box held = component.held;
  const bool is_held = held.top <= y && y < held.bottom() && held.left <= x && x < held.right();
  const Index first = (((y - held.top) * held.width) + x - held.left) * kBlockSize;
  return {component.nonzero[(y * component.width) + x],
          is_held ? std::span(component.values).subspan(first).first<kBlockSize>() : scratch,
          is_held};
}

MMLOAD_INLINE void decode_interval(const ScanPlan* plan, const ScanData* data, Index interval,
                                   Coefficients* components) {
  BlockDecoder decoder(data->bytes(), interval > 0 ? data->end_of(interval - 1) : 0, plan->band);
  const Index end = data->end_of(interval);
  const Index first = interval * plan->mcus_in_interval;
  std::array<std::int16_t, kBlockSize> scratch{};
  Index y = first / plan->mcus.width;
  Index x = first % plan->mcus.width;
  for (Index left = plan->mcus_in_interval; left > 0 && y < plan->mcus.height; --left) {
    for (const auto& [component, blocks, table] : plan->members) {
      for (Index row = y * blocks.height; row < (y + 1) * blocks.height; ++row) {
        for (Index column = x * blocks.width; column < (x + 1) * blocks.width; ++column) {
          decoder.decode(block_at(components[component], row, column, scratch), component, table);
          require(decoder.position() <= end, Status::kDamaged);
        }
      }
    }
    if (++x == plan->mcus.width) {
      x = 0;
      ++y;
    }
  }
  // Whole bytes left over may mean lost blocks.
  require(end - decoder.position() < 8 && !decoder.expects_more_blocks(), Status::kDamaged);
}

}  // namespace

void ProgressiveDecoder::start(const Header& header) {
  // Each block takes at least a bit. A tiny file must not get the memory for a huge picture.
  require(header.blocks() <= std::ssize(header.scan) * 8, Status::kDamaged);
  header_ = header;
}

void ProgressiveDecoder::decode(Planes& planes, const std::atomic<bool>& is_cancelled) {
  const Size mcus = header_.mcus();
  for (int index = 0; index < header_.component_count; ++index) {
    const Size blocks = header_.components[index].blocks;
    Coefficients& component = components_[index];
    component.width = mcus.width * blocks.width;
    component.nonzero.assign(mcus.area() * blocks.area(), 0);
    component.held = planes.planes()[index].held_blocks;
    component.values.assign(component.held.size().area() * kBlockSize, 0);
    component.low_bits.fill(kNoScanYet);
  }

  for (int scans = 1;; ++scans) {
    require(!is_cancelled.load(std::memory_order_relaxed), Status::kCancelled);
    check_order();
    const Bytes rest = decode_scan();
    if (is_end_of_image(rest)) {
      break;
    }
    require(scans < kMostScans, Status::kUnsupported);
    parse_next_scan(rest, header_);
  }

  for (int index = 0; index < header_.component_count; ++index) {
    // Where scans are missing, libjpeg estimates their bits from the neighbouring blocks.
    const Coefficients& component = components_[index];
    require(std::ranges::count(component.low_bits, 0) == kBlockSize, Status::kUnsupported);
    planes.fill(index, component.values);
  }
}

// A component's DC coefficients come first, and each scan goes on where the one before it stopped.
void ProgressiveDecoder::check_order() {
  const auto [first, last, low_bit, refines] = header_.band;
  for (int index = 0; index < header_.component_count; ++index) {
    if (header_.components[index].is_in_scan) {
      auto& low_bits = components_[index].low_bits;
      require(first == 0 || low_bits[0] != kNoScanYet, Status::kDamaged);
      for (int& known : std::span(low_bits).subspan(first, last + 1 - first)) {
        require(known == (refines ? low_bit + 1 : kNoScanYet), Status::kDamaged);
        known = low_bit;
      }
    }
  }
}

// Returns the rest of the file.
Bytes ProgressiveDecoder::decode_scan() {
  const ScanPlan plan(header_);
  const Bytes rest = data_.unstuff(header_.scan, plan.intervals(), BlockDecoder::kMostBytesInBlock);
  for (Index interval = 0; interval < plan.intervals(); ++interval) {
    call_for_this_cpu<decode_interval>(&plan, &data_, interval, components_.data());
  }
  return rest;
}

Index ProgressiveDecoder::memory() const {
  Index total = data_.memory();
  for (const Coefficients& component : components_) {
    total += memory_of(component.nonzero, component.values);
  }
  return total;
}

}  // namespace mmload
