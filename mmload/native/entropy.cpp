#include "entropy.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <limits>
#include <utility>

#include "simd.h"

namespace mmload {

void Scan::start(const Header& header, HuffmanTables& tables, HuffmanTables::Slots busy) {
  constexpr int kFewestBitsInBlock = 2;
  constexpr Index kPadding = (kCoefficientsInRun * kLongestToken / 8) + 16;  // See `Lockstep`.

  const Index blocks_in_mcu = header.blocks_in_mcu();
  const Index mcus = header.mcus().area();
  const Index mcus_in_interval = header.restart_interval > 0 ? header.restart_interval : mcus;
  blocks_left_ = header.blocks();
  blocks_left_in_interval_ = blocks_in_interval_ = mcus_in_interval * blocks_in_mcu;
  blocks_in_full_run_ = kBlocksInRun / blocks_in_mcu * blocks_in_mcu;
  // A tiny file must not get the memory for a huge picture.
  require(blocks_left_ * kFewestBitsInBlock <= std::ssize(header.scan) * 8, Status::kDamaged);

  const Bytes rest = data_.unstuff(header.scan, divide_up(mcus, mcus_in_interval), kPadding);
  require(is_end_of_image(rest), Status::kDamaged);
  plan_runs(header, tables, busy);
  bit_ = 0;
  interval_ = 0;
  last_dc_ = {};
  blocks_in_run_ = blocks_in_full_run_;
  start_run(true);
}

// Every run starts with an MCU, so each of its coefficients has the same table in all runs.
void Scan::plan_runs(const Header& header, HuffmanTables& tables, HuffmanTables::Slots busy) {
  slots_.reset();
  blocks_of_ = {};
  const auto slot_of = [&](Bytes stored, bool is_dc) {
    const int slot = tables.find_or_build(stored, is_dc, busy | slots_);
    slots_.set(slot);
    return slot;
  };
  Index block = 0;
  for (int index = 0; index < header.component_count; ++index) {
    const Component& component = header.components[index];
    const int dc = slot_of(component.dc_table, true);
    const int ac = slot_of(component.ac_table, false);
    blocks_of_[index] = component.blocks.area();
    for (Index count = blocks_of_[index]; count > 0; --count, ++block) {
      const auto places = std::span(table_at_).subspan(block * kBlockSize, kBlockSize);
      std::ranges::fill(places, HuffmanTables::joined(ac));
      places[0] = HuffmanTables::single(dc);
      // Here a leading token could fill the block, and the next belongs to another table.
      std::ranges::fill(places.last(kLeading), HuffmanTables::single(ac));
    }
  }
  for (; block < blocks_in_full_run_; ++block) {
    const Index twin = block - header.blocks_in_mcu();
    std::copy_n(&table_at_[twin * kBlockSize], kBlockSize, &table_at_[block * kBlockSize]);
  }
}

void Scan::start_run(bool is_needed) {
  table_at_[blocks_in_run_ * kBlockSize] = table_at_[0];  // Undoes the last run's end.
  blocks_in_run_ = std::min({blocks_in_full_run_, blocks_left_in_interval_, blocks_left_});
  table_at_[blocks_in_run_ * kBlockSize] = HuffmanTables::single(HuffmanTables::kEmptySlot);
  if (is_needed) {
    std::fill_n(coefficients_.begin(), blocks_in_run_ * kBlockSize, 0);
  }
  next_ = 0;
}

std::span<const std::int16_t> Scan::finish_run() {
  const Index end = data_.end_of(interval_);
  const Index spare_bits = end - static_cast<Index>(bit_);
  require(std::cmp_equal(next_, blocks_in_run_ * kBlockSize) && spare_bits >= 0, Status::kDamaged);

  // A block's DC coefficient is stored as its difference from the component's last.
  auto dcs = last_dc_;
  for (std::uint64_t place = 0; place < next_;) {
#pragma GCC unroll 4
    for (int component = 0; component < kMostComponents; ++component) {
      for (Index count = blocks_of_[component]; count > 0; --count, place += kBlockSize) {
        dcs[component] += coefficients_[place];
        require(std::in_range<std::int16_t>(dcs[component]), Status::kDamaged);
        coefficients_[place] = static_cast<std::int16_t>(dcs[component]);
      }
    }
  }
  last_dc_ = dcs;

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
// the next bits up in the table of the next coefficient, and stores the leading coefficients there.
// Then it advances, but no further than the block's end, and stores the last token's value. For an
// end of block that is a 0, at a place that was not yet written. A run of zeros past the block's
// end puts its value last, as it does in libjpeg.
//
// Nothing here checks a bound. These make it safe:
// - `next` cannot jump over the start of a block, and the run ends at the start of one, whose table
//   is empty. So it stays within `table_at_`, and `coefficients_` has `kLeading` items to spare.
// - Every token advances, so a run reads at most `kCoefficientsInRun * kLongestToken` bits. A run
//   starts inside the scan, or `finish_run` would have declined, and `data_` has that much padding.
class Lockstep {
 public:
  // Decodes until a lane meets a token that the look-up tables do not know. Returns that lane.
  template <std::size_t... kLane>
  MMLOAD_INLINE static int decode(Scan* scans, const HuffmanTables* tables) {
    std::array cursors{Cursor{.next = scans[kLane].next_}...};
    int stopped = 0;
    for (bool goes_on = true; goes_on;) {
      (load(scans[kLane], cursors[kLane]), ...);
      // Only for the compiler, which would spend scarce registers on keeping each `bit_`.
      std::atomic_signal_fence(std::memory_order_seq_cst);
#pragma GCC unroll 4
      for (int turn = 0; goes_on && turn < kStepsInLoad; ++turn) {
        goes_on = ((stopped = kLane, step(scans[kLane], cursors[kLane], *tables)) && ...);
      }
      (count_used(scans[kLane], cursors[kLane]), ...);
    }
    ((scans[kLane].next_ = cursors[kLane].next), ...);
    return stopped;
  }

  // Decodes one token of any length. Returns false if there is none.
  static bool step_slowly(Scan& scan, const HuffmanTables& tables) {
    Cursor cursor = {.next = scan.next_};
    load(scan, cursor);
    if (!apply(tables.search(scan.table_at_[cursor.next], cursor.bits), scan, cursor)) {
      return false;
    }
    count_used(scan, cursor);
    scan.next_ = cursor.next;
    return true;
  }

 private:
  // What a scan's steps keep in registers.
  struct Cursor {
    std::uint64_t bits = 0;  // The next ones, and after them a 1 that shows how many were used.
    std::uint64_t next = 0;
  };

  static constexpr int kStepsInLoad = kRealBits / kLongestQuickStep;

  MMLOAD_INLINE static void load(const Scan& scan, Cursor& cursor) {
    cursor.bits = bits_from(scan.data_.bytes(), scan.bit_) | 1;
  }

  MMLOAD_INLINE static void count_used(Scan& scan, const Cursor& cursor) {
    scan.bit_ += std::countr_zero(cursor.bits);
  }

  // Returns false if neither look-up knows the next token.
  MMLOAD_INLINE static bool step(Scan& scan, Cursor& cursor, const HuffmanTables& tables) {
    const std::uint64_t table = scan.table_at_[cursor.next];
    if (apply(tables.short_step(table, cursor.bits), scan, cursor)) [[likely]] {
      return true;
    }
    return apply(tables.long_step(table, cursor.bits), scan, cursor);
  }

  MMLOAD_INLINE static bool apply(const Step& step, Scan& scan, Cursor& cursor) {
    const unsigned shift = step.shift;
    if (shift == 0) [[unlikely]] {
      return false;
    }
    const auto value = static_cast<std::int16_t>((cursor.bits >> shift) + step.addend);
    cursor.bits <<= -shift & 63;
    std::memcpy(&scan.coefficients_[cursor.next], &step.leading, sizeof step.leading);
    const std::uint64_t end_of_block = (cursor.next + kBlockSize) / kBlockSize * kBlockSize;
    cursor.next = std::min(cursor.next + step.advance, end_of_block);
    scan.coefficients_[cursor.next - 1] = value;
    return true;
  }
};

namespace {

// Picks the loop that has as many lanes as there are scans.
template <std::size_t... kLane>
int decode_quickly(std::span<Scan> scans, const HuffmanTables& tables) {
  if constexpr (sizeof...(kLane) < kLanes) {
    if (scans.size() > sizeof...(kLane)) {
      return decode_quickly<kLane..., sizeof...(kLane)>(scans, tables);
    }
  }
  return call_for_this_cpu<Lockstep::decode<kLane...>>(scans.data(), &tables);
}

}  // namespace

int decode_in_lockstep(std::span<Scan> scans, const HuffmanTables& tables) {
  while (true) {
    const int lane = decode_quickly<0>(scans, tables);
    if (!Lockstep::step_slowly(scans[lane], tables)) {
      return lane;
    }
  }
}

}  // namespace mmload
