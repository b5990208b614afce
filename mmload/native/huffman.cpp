#include "huffman.h"

#include <algorithm>

namespace mmload {
namespace {

constexpr int kSixteenZeros = 0xF0;

struct Code {
  int bits;
  int length;
  int symbol;

  [[nodiscard]] int coefficient_length() const { return symbol & 0x0F; }
};

Token token_for(Code code, bool is_dc, bool is_positive) {
  const int extra = code.coefficient_length();
  const bool ends_block = !is_dc && extra == 0 && code.symbol != kSixteenZeros;
  const int lowest = is_positive ? 0 : 1 - (1 << extra);
  return {
      .length = static_cast<std::uint8_t>(code.length + extra),
      .advance = static_cast<std::uint8_t>(ends_block ? kBlockSize : (code.symbol >> 4) + 1),
      .addend = static_cast<std::uint16_t>(lowest - (code.bits << extra)),
  };
}

// Fills the entries that begin with a code. They also see the coefficient's first bit, its sign.
void enter(Code code, bool is_dc, std::span<Token> table) {
  const int extra = code.coefficient_length();
  if (code.length + std::min(extra, 1) > kLookupBits || code.length + extra > kLongestQuickToken) {
    return;
  }
  const int spare_bits = kLookupBits - code.length;
  const auto entries = table.subspan(code.bits << spare_bits, 1 << spare_bits);
  std::ranges::fill(entries.first(entries.size() / 2), token_for(code, is_dc, false));
  std::ranges::fill(entries.subspan(entries.size() / 2), token_for(code, is_dc, true));
}

}  // namespace

int HuffmanTables::find_or_build(Bytes stored, bool is_dc, const Slots& busy) {
  int oldest = kEmptySlot;
  for (int slot = kEmptySlot + 1; slot < kSlots; ++slot) {
    Table& table = tables_[slot];
    if (table.is_dc == is_dc && std::ranges::equal(table.stored, stored)) {
      table.last_use = ++uses_;
      return slot;
    }
    if (!busy[slot] && (oldest == kEmptySlot || table.last_use < tables_[oldest].last_use)) {
      oldest = slot;  // There is always one, since every table of every lane has room.
    }
  }
  build(oldest, stored, is_dc);
  return oldest;
}

// Codes are canonical: those of one length count upwards, and go on from the shorter ones.
void HuffmanTables::build(int slot, Bytes stored, bool is_dc) {
  Table& table = tables_[slot];
  table.stored.clear();  // A table that turns out invalid must not be found.
  const auto quick = std::span(quick_).subspan(slot << kLookupBits, 1 << kLookupBits);
  std::ranges::fill(quick, Token{});

  int bits = 0;
  int index = kLongestCode;
  for (int length = 1; length <= kLongestCode; ++length, bits *= 2) {
    const int limit = bits + stored[length - 1];
    require(limit < (1 << length), Status::kDamaged);  // No code may be all ones.
    table.code_limit[length] = limit;
    table.symbol_offset[length] = index - bits;
    for (; bits < limit; ++bits, ++index) {
      require(!is_dc || stored[index] <= 0x0F, Status::kDamaged);
      enter({.bits = bits, .length = length, .symbol = stored[index]}, is_dc, quick);
    }
  }
  table.stored.assign(stored.begin(), stored.end());
  table.is_dc = is_dc;
  table.last_use = ++uses_;
}

Token HuffmanTables::search(int slot, std::uint64_t bits) const {
  if (slot == kEmptySlot) {
    return {};
  }
  const Table& table = tables_[slot];
  // A shorter code that is not in the look-up table has a coefficient that makes it too long.
  constexpr int kShortest = std::min(kLookupBits, kLongestQuickToken + 1 - 15);
  for (int length = kShortest; length <= kLongestCode; ++length) {
    const auto code = static_cast<int>(bits >> (64 - length));
    if (code < table.code_limit[length]) {
      const int symbol = table.stored[code + table.symbol_offset[length]];
      const bool is_positive = ((bits << length) >> 63) != 0;
      return token_for({.bits = code, .length = length, .symbol = symbol}, table.is_dc,
                       is_positive);
    }
  }
  return {};
}

}  // namespace mmload
