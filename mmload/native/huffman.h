// Look-up tables for the Huffman codes of the files that are being decoded.
//
// In the scan, each symbol's code is followed by the bits of a coefficient. The symbol says how
// many those are, and how many zeros come first. A coefficient whose first bit is 0 is negative.
#pragma once

#include <array>
#include <bitset>

#include "basics.h"
#include "header.h"

namespace mmload {

inline constexpr int kLanes = 4;  // The files that are decoded in lockstep.

// A table is indexed by this many bits. More would make long codes rarer, but push the tables out
// of the first-level cache.
inline constexpr int kLookupBits = 10;
inline constexpr int kLongestToken = kLongestCode + 15;
inline constexpr int kLongestQuickToken = 19;  // So that three fit into one load.

// A token is a code and its coefficient's bits. This says what to do with one.
struct Token {
  std::uint8_t length = 0;   // In bits, or 0 if the token is unknown.
  std::uint8_t advance = 0;  // The zeros and the coefficient. An end of block passes all.
  std::uint16_t addend = 0;  // Added to the token's bits, it leaves the coefficient.
};

// Files with equal tables share them, as all do that use the standard's.
class HuffmanTables {
 public:
  static constexpr int kSlots = 1 + (kLanes * kMostComponents * 2);
  static constexpr int kEmptySlot = 0;  // It knows no token, so it stops a lane.
  using Slots = std::bitset<kSlots>;

  // Returns the slot of a stored table, which is built in one that is not `busy` if need be.
  int find_or_build(Bytes stored, bool is_dc, const Slots& busy);

  // The look-up tables, one after another: entry `(slot << kLookupBits) + next bits`.
  [[nodiscard]] const Token* quick_tokens() const { return quick_.data(); }

  // Returns the token at the top of `bits`, however long, or an unknown one if it is invalid.
  [[nodiscard]] Token search(int slot, std::uint64_t bits) const;

 private:
  struct Table {
    std::vector<std::uint8_t> stored;
    bool is_dc = false;
    Index last_use = 0;
    // By length: the code after the last one, and what a code needs added to index `stored`.
    std::array<int, kLongestCode + 1> code_limit{};
    std::array<int, kLongestCode + 1> symbol_offset{};
  };

  void build(int slot, Bytes stored, bool is_dc);

  std::array<Token, kSlots << kLookupBits> quick_{};
  std::array<Table, kSlots> tables_;
  Index uses_ = 0;
};

}  // namespace mmload
