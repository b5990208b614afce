#include "huffman.h"

#include <algorithm>
#include <utility>

namespace mmload {
namespace {

// The whole tokens that a step takes before its last.
struct Lead {
  int bits = 0;
  int length = 0;
  int advance = 0;
  std::array<std::int16_t, kLeading> coefficients{};
};

Step step_for(Code code, bool is_dc, bool is_positive, const Lead& lead = {}) {
  const int extra = code.coefficient_length();
  const int lowest = is_positive ? 0 : 1 - (1 << extra);
  const int advance = !is_dc && code.ends_block() ? kBlockSize : lead.advance + code.zeros() + 1;
  const int bits_before = ((lead.bits << code.length) + code.bits) << extra;
  return {
      .shift = static_cast<std::uint8_t>(64 - lead.length - code.length - extra),
      .advance = static_cast<std::uint8_t>(advance),
      .addend = static_cast<std::uint16_t>(lowest - bits_before),
      .leading = lead.coefficients,
  };
}

// Fills the entries that begin with a code, in the last part of a table indexed by `width` bits.
// They must also see the coefficient's first bit, its sign.
void enter(Code code, bool is_dc, const Lead& lead, int width, std::span<Step> part) {
  const int extra = code.coefficient_length();
  if (code.length + std::min(extra, 1) > width ||
      lead.length + code.length + extra > kLongestQuickStep) {
    return;
  }
  const int spare_bits = width - code.length;
  const Index first = (code.bits << spare_bits) - (1 << width) + std::ssize(part);
  if (first >= 0) {
    const auto entries = part.subspan(first, 1 << spare_bits);
    std::ranges::fill(entries.first(entries.size() / 2), step_for(code, is_dc, false, lead));
    std::ranges::fill(entries.subspan(entries.size() / 2), step_for(code, is_dc, true, lead));
  }
}

// Fills the entries that begin with `lead`, which has `kTokens` tokens, with steps that take as
// many more tokens as each entry's bits show. The codes come shortest first.
template <int kTokens>
void join(std::span<const Code> codes, const Lead& lead, std::span<Step> entries) {
  const int width = kLookupBits - lead.length;
  for (const Code& code : codes) {
    if (std::cmp_greater(code.length, width)) {
      return;
    }
    enter(code, false, lead, width, entries);
    if constexpr (kTokens < kLeading) {
      const int extra = code.coefficient_length();
      const int spare_bits = width - code.length - extra;
      const int advance = lead.advance + code.zeros() + 1;
      if (extra == 0 || spare_bits <= 0 || advance > kLeading) {
        continue;
      }
      for (int value = 0; value < 1 << extra; ++value) {
        const int token = (code.bits << extra) + value;
        const int length = code.length + extra;
        Lead longer = {(lead.bits << length) + token, lead.length + length, advance,
                       lead.coefficients};
        const Step alone = step_for(code, false, value >> (extra - 1) != 0);
        longer.coefficients[advance - 1] = static_cast<std::int16_t>(token + alone.addend);
        join<kTokens + 1>(codes, longer, entries.subspan(token << spare_bits, 1 << spare_bits));
      }
    }
  }
}

}  // namespace

// Codes are canonical: those of one length count upwards, and go on from the shorter ones.
void Codebook::read(Bytes stored, bool is_dc) {
  require(!stored.empty(), Status::kUnsupported);  // libjpeg would use the standard's table.
  const Bytes symbols = stored.subspan(kLongestCode);
  codes_.resize(symbols.size());
  int bits = 0;
  int index = 0;
  for (std::uint8_t length = 1; length <= kLongestCode; ++length, bits *= 2) {
    const int limit = bits + stored[length - 1];
    require(limit < (1 << length), Status::kDamaged);  // No code may be all ones.
    limits_[length] = limit;
    offsets_[length] = index - bits;
    for (; bits < limit; ++bits, ++index) {
      require(!is_dc || symbols[index] <= 0x0F, Status::kDamaged);
      codes_[index] = {static_cast<std::uint16_t>(bits), length, symbols[index]};
    }
  }
}

std::optional<Code> Codebook::search(std::uint64_t bits, int shortest) const {
  for (int length = shortest; length <= kLongestCode; ++length) {
    if (const auto code = static_cast<int>(bits >> (64 - length)); code < limits_[length]) {
      return codes_[code + offsets_[length]];
    }
  }
  return std::nullopt;
}

int HuffmanTables::find_or_build(Bytes stored, bool is_dc, const Slots& busy) {
  int oldest = kEmptySlot;
  for (int slot = kEmptySlot + 1; slot < kSlots; ++slot) {
    Table& table = tables_[slot];
    if (!stored.empty() && table.is_dc == is_dc && std::ranges::equal(table.stored, stored)) {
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

void HuffmanTables::build(int slot, Bytes stored, bool is_dc) {
  Table& table = tables_[slot];
  table.stored.clear();  // A table that turns out invalid must not be found.
  table.codebook.read(stored, is_dc);
  const auto codes = table.codebook.codes();

  const auto shorts = std::span(short_steps_).subspan(single(slot), kSlotSize);
  const auto longs = std::span(long_steps_).subspan(single(slot), kSlotSize);
  // Clearing bytes is faster than filling with steps.
  std::ranges::fill(std::as_writable_bytes(shorts), std::byte{});
  std::ranges::fill(std::as_writable_bytes(longs), std::byte{});
  for (const Code& code : codes) {
    enter(code, is_dc, {}, kLookupBits, shorts.first(kTableSize));
    if (code.length >= kLookupBits) {
      enter(code, is_dc, {}, kLongestCode + 1, longs);
    }
  }
  if (!is_dc) {
    join<0>(codes, {}, shorts.last(kTableSize));
  }
  table.stored.assign(stored.begin(), stored.end());
  table.is_dc = is_dc;
  table.last_use = ++uses_;
}

Step HuffmanTables::search(std::uint64_t table_start, std::uint64_t bits) const {
  if (table_start == single(kEmptySlot)) {
    return {};
  }
  const Table& table = tables_[table_start / kSlotSize];
  // A shorter code that is not in the look-up table has a coefficient that makes it too long.
  constexpr int kShortest = std::min(kLookupBits, kLongestQuickStep + 1 - 15);
  const auto code = table.codebook.search(bits, kShortest);
  return code ? step_for(*code, table.is_dc, ((bits << code->length) >> 63) != 0) : Step{};
}

}  // namespace mmload
