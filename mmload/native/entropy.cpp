#include "entropy.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <utility>

#include "simd.h"

namespace mmload {
namespace {

constexpr std::uint8_t kStuffing = 0x00;
constexpr std::uint8_t kFirstRestart = 0xD0;
constexpr int kRestartMarkers = 8;
constexpr std::uint8_t kEndOfImage = 0xD9;
constexpr int kFewestBitsInBlock = 2;

// Returns the bits from a position on, of which at least 57 are real.
MMLOAD_INLINE std::uint64_t bits_from(const std::uint8_t* bytes, std::uint64_t position) {
  std::uint64_t word = 0;
  std::memcpy(&word, bytes + (position / 8), sizeof word);
  if constexpr (std::endian::native == std::endian::little) {
    word = __builtin_bswap64(word);
  }
  return word << (position % 8);
}

}  // namespace

void Scan::start(const Header& header, HuffmanTables& tables, HuffmanTables::Slots busy) {
  const Index blocks_in_mcu = header.blocks_in_mcu();
  const Index mcus = header.mcus().area();
  const Index mcus_in_interval = header.restart_interval > 0 ? header.restart_interval : mcus;
  blocks_left_ = mcus * blocks_in_mcu;
  blocks_left_in_interval_ = blocks_in_interval_ = mcus_in_interval * blocks_in_mcu;
  blocks_in_full_run_ = kBlocksInRun / blocks_in_mcu * blocks_in_mcu;
  // A tiny file must not get the memory for a huge picture.
  require(blocks_left_ * kFewestBitsInBlock <= std::ssize(header.scan) * 8, Status::kDamaged);

  unstuff(header.scan, divide_up(mcus, mcus_in_interval));
  plan_runs(header, tables, busy);
  bit_ = 0;
  interval_ = 0;
  last_dc_ = {};
  blocks_in_run_ = blocks_in_full_run_;
  start_run();
}

// In a scan, 0xFF is followed by a stuffed zero, or else is a marker that ends an interval.
void Scan::unstuff(Bytes scan, Index intervals) {
  constexpr Index kPadding = (kCoefficientsInRun * kLongestToken / 8) + 16;  // See `Lockstep`.
  const MutableBytes out = scratch(bytes_, std::ssize(scan) + kPadding);
  Index length = 0;
  interval_ends_.clear();
  while (std::ssize(interval_ends_) < intervals) {
    require(scan.size() >= 2, Status::kDamaged);
    const void* found = std::memchr(scan.data(), kMarkerPrefix, scan.size() - 1);
    require(found != nullptr, Status::kDamaged);
    const Index count = static_cast<const std::uint8_t*>(found) - scan.data() + 1;
    std::ranges::copy(scan.first(count), out.subspan(length).begin());
    length += count;
    if (const std::uint8_t marker = scan[count]; marker != kStuffing) {
      const Index number = std::ssize(interval_ends_);
      const Index restart = kFirstRestart + (number % kRestartMarkers);
      require(marker == (number + 1 < intervals ? restart : kEndOfImage), Status::kDamaged);
      interval_ends_.push_back(--length);
    }
    scan = scan.subspan(count + 1);
  }
}

// Every run starts with an MCU, so each of its coefficients has the same table in all runs.
void Scan::plan_runs(const Header& header, HuffmanTables& tables, HuffmanTables::Slots busy) {
  slots_.reset();
  const auto table_start = [&](Bytes stored, bool is_dc) {
    const int slot = tables.find_or_build(stored, is_dc, busy | slots_);
    slots_.set(slot);
    return static_cast<std::uint16_t>(slot << kLookupBits);
  };
  Index block = 0;
  for (int index = 0; index < header.component_count; ++index) {
    const Component& component = header.components[index];
    const std::uint16_t dc = table_start(component.dc_table, true);
    const std::uint16_t ac = table_start(component.ac_table, false);
    for (Index count = component.blocks.area(); count > 0; --count, ++block) {
      const auto places = std::span(table_at_).subspan(block * kBlockSize, kBlockSize);
      std::ranges::fill(places, ac);
      places[0] = dc;
      component_of_[block] = static_cast<std::uint8_t>(index);
    }
  }
  for (; block < blocks_in_full_run_; ++block) {
    const Index twin = block - header.blocks_in_mcu();
    std::copy_n(&table_at_[twin * kBlockSize], kBlockSize, &table_at_[block * kBlockSize]);
    component_of_[block] = component_of_[twin];
  }
}

void Scan::start_run() {
  table_at_[blocks_in_run_ * kBlockSize] = table_at_[0];  // Undoes the last run's end.
  blocks_in_run_ = std::min({blocks_in_full_run_, blocks_left_in_interval_, blocks_left_});
  table_at_[blocks_in_run_ * kBlockSize] = HuffmanTables::kEmptySlot;
  std::fill_n(coefficients_.begin(), blocks_in_run_ * kBlockSize, 0);
  next_ = 0;
}

std::span<const std::int16_t> Scan::finish_run() {
  const Index end = interval_ends_[interval_] * 8;
  const Index spare_bits = end - static_cast<Index>(bit_);
  require(std::cmp_equal(next_, blocks_in_run_ * kBlockSize) && spare_bits >= 0, Status::kDamaged);

  // A block's DC coefficient is stored as its difference from the component's last.
  for (Index block = 0; block < blocks_in_run_; ++block) {
    int& dc = last_dc_[component_of_[block]];
    dc += coefficients_[block * kBlockSize];
    require(std::in_range<std::int16_t>(dc), Status::kDamaged);
    coefficients_[block * kBlockSize] = static_cast<std::int16_t>(dc);
  }

  blocks_left_ -= blocks_in_run_;
  blocks_left_in_interval_ -= blocks_in_run_;
  if (blocks_left_ == 0 || blocks_left_in_interval_ == 0) {
    require(spare_bits < 8, Status::kDamaged);  // Whole bytes left over may mean lost blocks.
    ++interval_;
    bit_ = end;
    last_dc_ = {};
    blocks_left_in_interval_ = blocks_in_interval_;
  }
  return std::span(coefficients_).first(next_);
}

// The hot loop. Where a token starts is known only once the last is decoded, so one file keeps the
// processor waiting on its own loads. Several files are independent, and fill each other's waits.
//
// That works only while branches are predicted, so a step has none for the end of a block. It looks
// the token up in the table of the next coefficient, advances, but no further than the block's end,
// and stores a value there. For an end of block that is a 0, at a place that was not yet written.
// A run of zeros past the block's end puts its value last, as it does in libjpeg.
//
// Nothing here checks a bound. These make it safe:
// - `next` cannot jump over the start of a block, and the run ends at the start of one, whose table
//   is empty. So it stays within `table_at_`, and the stores within `coefficients_`.
// - Every step advances, so a run reads at most `kCoefficientsInRun * kLongestToken` bits. It
// starts
//   inside the scan, or `finish_run` would have declined, and `bytes_` has that much padding.
class Lockstep {
 public:
  template <std::size_t... kLane>
  MMLOAD_INLINE static int decode(Scan* scans, const HuffmanTables* tables) {
    std::array cursors{Cursor{.next = scans[kLane].next_}...};
    int stopped = 0;
    for (bool goes_on = true; goes_on;) {
      (load(scans[kLane], cursors[kLane]), ...);
#pragma GCC unroll 4
      for (int turn = 0; goes_on && turn < kStepsInLoad; ++turn) {
        goes_on = ((stopped = kLane, step(scans[kLane], cursors[kLane], *tables)) && ...);
      }
      (count_used(scans[kLane], cursors[kLane]), ...);
    }
    ((scans[kLane].next_ = cursors[kLane].next), ...);
    return stopped;
  }

 private:
  // What a scan's steps keep in registers.
  struct Cursor {
    std::uint64_t bits = 0;  // The next ones, and after them a 1 that shows how many were used.
    std::uint64_t next = 0;
  };

  static constexpr int kStepsInLoad = 57 / kLongestQuickToken;

  // Where the coefficient before each `next` goes, counted from the run's first.
  static constexpr auto kPlaceBefore = [] {
    std::array<std::uint16_t, Scan::kCoefficientsInRun + 1> places{};
    for (int index = 0; index < Scan::kCoefficientsInRun; ++index) {
      const int zigzag = index % kBlockSize;
      places[index + 1] = static_cast<std::uint16_t>(index - zigzag + kPlaceOfZigzag[zigzag]);
    }
    return places;
  }();

  MMLOAD_INLINE static void load(const Scan& scan, Cursor& cursor) {
    cursor.bits = bits_from(scan.bytes_.data(), scan.bit_) | 1;
  }

  MMLOAD_INLINE static void count_used(Scan& scan, const Cursor& cursor) {
    scan.bit_ += std::countr_zero(cursor.bits);
  }

  // Decodes one token. Returns false if there is none.
  MMLOAD_INLINE static bool step(Scan& scan, Cursor& cursor, const HuffmanTables& tables) {
    const std::uint64_t entry = scan.table_at_[cursor.next] + (cursor.bits >> (64 - kLookupBits));
    const Token& token = tables.quick_tokens()[entry];
    if (token.length == 0) [[unlikely]] {
      return step_slowly(scan, cursor, tables);
    }
    apply(token, scan, cursor);
    return true;
  }

  // A long token gets a load to itself.
  MMLOAD_INLINE static bool step_slowly(Scan& scan, Cursor& cursor, const HuffmanTables& tables) {
    count_used(scan, cursor);
    load(scan, cursor);
    const Token token = tables.search(scan.table_at_[cursor.next] >> kLookupBits, cursor.bits);
    if (token.length == 0) {
      return false;
    }
    apply(token, scan, cursor);
    count_used(scan, cursor);
    load(scan, cursor);
    return true;
  }

  MMLOAD_INLINE static void apply(const Token& token, Scan& scan, Cursor& cursor) {
    const auto value =
        static_cast<std::int16_t>((cursor.bits >> (-token.length & 63)) + token.addend);
    cursor.bits <<= token.length;
    const std::uint64_t end_of_block = (cursor.next + kBlockSize) / kBlockSize * kBlockSize;
    cursor.next = std::min(cursor.next + token.advance, end_of_block);
    scan.coefficients_[kPlaceBefore[cursor.next]] = value;
  }
};

int decode_in_lockstep(std::span<Scan> scans, const HuffmanTables& tables) {
  static_assert(kLanes == 4);
  switch (scans.size()) {
    case 1:
      return call_for_this_cpu<Lockstep::decode<0>>(scans.data(), &tables);
    case 2:
      return call_for_this_cpu<Lockstep::decode<0, 1>>(scans.data(), &tables);
    case 3:
      return call_for_this_cpu<Lockstep::decode<0, 1, 2>>(scans.data(), &tables);
    default:
      return call_for_this_cpu<Lockstep::decode<0, 1, 2, 3>>(scans.data(), &tables);
  }
}

}  // namespace mmload
