// Look-up tables for the Huffman codes of the files that are being decoded.
//
// In the scan, each symbol's code is followed by the bits of a coefficient. The symbol says how
// many those are, and how many zeros come first. A coefficient whose first bit is 0 is negative.
// A code and its coefficient's bits are called a token.
#pragma once

#include <array>
#include <bitset>
#include <optional>
#include <vector>

#include "basics.h"
#include "header.h"

namespace mmload {

inline constexpr int kLanes = 4;  // The files that are decoded in lockstep.

// A table is indexed by this many bits. More would make long codes rarer, but push the tables out
// of the first-level cache.
inline constexpr int kLookupBits = 10;
inline constexpr int kTableSize = 1 << kLookupBits;

inline constexpr int kLongestToken = kLongestCode + 15;
inline constexpr int kLongestQuickStep = 19;  // In bits, so that three steps fit into one load.
inline constexpr int kLeading = 2;  // The most coefficients that a step takes before its last.

struct Code {
  static constexpr int kSixteenZeros = 0xF0;

  std::uint16_t bits = 0;
  std::uint8_t length = 0;
  std::uint8_t symbol = 0;

  [[nodiscard]] int zeros() const { return symbol >> 4; }
  [[nodiscard]] int coefficient_length() const { return symbol & 0x0F; }
  // Only for AC coefficients: tells whether the block has no more of them.
  [[nodiscard]] bool ends_block() const {
    return coefficient_length() == 0 && symbol != kSixteenZeros;
  }
};

// The codes of one stored table.
class Codebook {
 public:
  // Declines an invalid table.
  void read(Bytes stored, bool is_dc);

  [[nodiscard]] std::span<const Code> codes() const { return codes_; }  // The shortest first.
  // Returns the code at the top of `bits`, which is known to have at least `shortest` bits.
  [[nodiscard]] std::optional<Code> search(std::uint64_t bits, int shortest) const;

 private:
  std::vector<Code> codes_;
  // By length: the code after the last one, and what a code needs added to index `codes_`.
  std::array<int, kLongestCode + 1> limits_{};
  std::array<int, kLongestCode + 1> offsets_{};
};

// What to do with the next bits. A step takes one token, and may first take short ones that lie
// within its first `kLeading` coefficients.
struct alignas(8) Step {
  std::uint8_t shift = 0;    // 64 minus the step's length in bits, or 0 if the token is unknown.
  std::uint8_t advance = 0;  // The zeros and the coefficients. An end of block passes all.
  std::uint16_t addend = 0;  // Added to the step's bits, it leaves the last coefficient.
  std::array<std::int16_t, kLeading> leading{};  // The coefficients before the last, then zeros.
};

// The tables of baseline files. Files with equal tables share them, as all do that use the
// standard's.
class HuffmanTables {
 public:
  static constexpr int kSlots = 1 + (kLanes * kMostComponents * 2);
  static constexpr int kEmptySlot = 0;  // It knows no token, so it stops a lane.
  using Slots = std::bitset<kSlots>;

  // Returns the slot of a stored table, which is built in one that is not `busy` if need be.
  int find_or_build(Bytes stored, bool is_dc, const Slots& busy);

  // A slot has two look-up tables, named by where they start. The steps of the first take one token
  // each. Those of the second join several, and only a table for AC coefficients has it.
  static constexpr std::uint16_t single(int slot) {
    return static_cast<std::uint16_t>(slot * kSlotSize);
  }
  static constexpr std::uint16_t joined(int slot) { return single(slot) + kTableSize; }

  // Each returns the step for the top of `bits`. The first two take at most `kLongestQuickStep`
  // bits, and know only the short and the long codes. The slow `search` knows every valid token.
  [[nodiscard]] const Step& short_step(std::uint64_t table, std::uint64_t bits) const {
    return short_steps_[table + (bits >> (64 - kLookupBits))];
  }
  [[nodiscard]] const Step& long_step(std::uint64_t table, std::uint64_t bits) const {
    const std::uint64_t entry = (bits >> (63 - kLongestCode)) - kFirstLongEntry;
    return long_steps_[entry < kSlotSize ? (table / kSlotSize * kSlotSize) + entry : 0];
  }
  [[nodiscard]] Step search(std::uint64_t table_start, std::uint64_t bits) const;

 private:
  static constexpr int kSlotSize = 2 * kTableSize;
  static constexpr int kFirstLongEntry = (2 << kLongestCode) - kSlotSize;

  struct Table {
    std::vector<std::uint8_t> stored;
    bool is_dc = false;
    Index last_use = 0;
    Codebook codebook;
  };

  void build(int slot, Bytes stored, bool is_dc);

  std::array<Step, std::size_t{kSlots} * kSlotSize> short_steps_{};
  // Long codes begin with ones. So of a table indexed by the longest code and a sign, a slot keeps
  // only the last entries, from `kFirstLongEntry` on.
  std::array<Step, std::size_t{kSlots} * kSlotSize> long_steps_{};
  std::array<Table, kSlots> tables_;
  Index uses_ = 0;
};

}  // namespace mmload
