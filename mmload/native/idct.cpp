// libjpeg's IDCTs round only at the end of each of their two passes, first down the columns and
// then along the rows. So a pass equals a product with a matrix of integers, and those are what we
// use.
#include "idct.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "simd.h"

namespace mmload {
namespace {

using Weights = std::array<int, kBlockSide>;  // Of the frequencies, in `kPairedOrder`.

// The weights of the first half of the outputs. The other half mirrors it, with the odd frequencies
// negated. They are fixed-point numbers with `kBits` binary places.
template <int kSide>
struct Matrix;

template <>
struct Matrix<8> {
  static constexpr int kBits = 13;
  static constexpr std::array<Weights, 4> kRows = {{
      {8192, 8192, 10703, 4433, 11363, 9633, 6437, 2260},
      {8192, -8192, 4433, -10704, 9633, -2259, -11362, -6436},
      {8192, -8192, -4433, 10704, 6437, -11362, 2261, 9633},
      {8192, 8192, -10703, -4433, 2260, -6436, 9633, -11363},
  }};
};

template <>
struct Matrix<4> {
  static constexpr int kBits = 14;
  static constexpr std::array<Weights, 2> kRows = {{
      {16384, 0, 15137, -6270, 20995, 7373, -4926, -4176},
      {16384, 0, -15137, 6270, 8697, -17799, 11893, -1730},
  }};
};

template <>
struct Matrix<2> {
  static constexpr int kBits = 15;
  static constexpr std::array<Weights, 1> kRows = {{{32768, 0, 0, 0, 29692, -10426, 6967, -5906}}};
};

constexpr int kKeptBits = 2;  // The binary places that the first pass keeps.
constexpr int kGainBits = 3;  // The two passes together multiply by 8.
constexpr int kMidGrey = 128;

// The most that the magnitudes in a column may add up to. The first pass then stays below 2^14, so
// that no sum overflows here or in libjpeg. Samples of 8 bits reach 2,896 at the very most.
constexpr int kLargestColumn = 2950;

// A pass ends with `(sum + kBias) >> kShift`.
template <int kSide, bool kIsLast>
struct Rounding {
  static constexpr int kShift =
      Matrix<kSide>::kBits + (kIsLast ? kKeptBits + kGainBits : -kKeptBits);
  static constexpr int kBias = (1 << (kShift - 1)) + (kIsLast ? kMidGrey << kShift : 0);
};

std::uint8_t to_sample(int value) { return static_cast<std::uint8_t>(std::clamp(value, 0, 255)); }

bool idct_to_one_sample(Block coefficients, Block quantizers, std::uint8_t* out, Index /*stride*/) {
  const int dc = coefficients[0] * quantizers[0];
  *out = to_sample(((dc + (1 << (kGainBits - 1))) >> kGainBits) + kMidGrey);
  return std::abs(dc) <= kLargestColumn;
}

// The portable version. Its inner loops run over eight lanes, so that compilers vectorise them.

using Square = std::array<std::array<std::int16_t, kBlockSide>, kBlockSide>;

// Transforms each column of `in`, whose rows are in paired order.
template <int kSide, bool kIsLast>
MMLOAD_INLINE void pass(const Square& in, Square& out) {
  using Round = Rounding<kSide, kIsLast>;
#pragma GCC unroll 4
  for (int row = 0; row < kSide / 2; ++row) {
    const Weights& weights = Matrix<kSide>::kRows[row];
#pragma GCC unroll 1
    for (int lane = 0; lane < kBlockSide; ++lane) {
      int even = Round::kBias;
      int odd = 0;
      for (int rank = 0; rank < kBlockSide / 2; ++rank) {
        even += weights[rank] * in[rank][lane];
        odd += weights[rank + 4] * in[rank + 4][lane];
      }
      out[row][lane] = static_cast<std::int16_t>((even + odd) >> Round::kShift);
      out[kSide - 1 - row][lane] = static_cast<std::int16_t>((even - odd) >> Round::kShift);
    }
  }
}

MMLOAD_INLINE Square transposed(const Square& in) {
  Square out;
  for (int row = 0; row < kBlockSide; ++row) {
    for (int column = 0; column < kBlockSide; ++column) {
      out[row][column] = in[column][row];
    }
  }
  return out;
}

template <int kSide>
bool idct_portable(Block coefficients, Block quantizers, std::uint8_t* out, Index stride) {
  Square frequencies;
  std::array<int, kBlockSide> magnitudes{};
  for (int rank = 0; rank < kBlockSide; rank += 2) {
#pragma GCC unroll 1
    for (int lane = 0; lane < kBlockSide; ++lane) {
      const int place = (rank * kBlockSide) + (2 * lane);
      const auto first = static_cast<std::int16_t>(coefficients[place] * quantizers[place]);
      const auto second =
          static_cast<std::int16_t>(coefficients[place + 1] * quantizers[place + 1]);
      frequencies[rank][lane] = first;
      frequencies[rank + 1][lane] = second;
      magnitudes[lane] += std::abs(first) + std::abs(second);
    }
  }
  if (std::ranges::max(magnitudes) > kLargestColumn) {
    return false;
  }
  Square result{};
  pass<kSide, false>(frequencies, result);
  pass<kSide, true>(transposed(result), result);
  result = transposed(result);
  for (int row = 0; row < kSide; ++row) {
    std::transform(result[row].begin(), result[row].begin() + kSide, out + (row * stride),
                   to_sample);
  }
  return true;
}

#ifdef MMLOAD_AVX2

// The AVX2 version. A register holds a pair of frequencies for eight columns, or for eight rows.

using Pairs = __m256i[4];

// Gives each output in 32-bit lanes, and packs neighbouring outputs into one register.
template <int kSide, bool kIsLast>
MMLOAD_AVX2 MMLOAD_INLINE void pass(Pairs& pairs) {
  using Round = Rounding<kSide, kIsLast>;
  __m256i outputs[kBlockSide] = {};
#pragma GCC unroll 4
  for (int row = 0; row < kSide / 2; ++row) {
    const Weights& weights = Matrix<kSide>::kRows[row];
    const __m256i first = kSide == 2  // Its one even weight does not fit 16 bits.
                              ? _mm256_slli_epi32(weigh_pairs(pairs[0], 1, 0), Matrix<2>::kBits)
                              : weigh_pairs(pairs[0], weights[0], weights[1]);
    const __m256i even = _mm256_add_epi32(_mm256_add_epi32(first, _mm256_set1_epi32(Round::kBias)),
                                          weigh_pairs(pairs[1], weights[2], weights[3]));
    const __m256i odd = _mm256_add_epi32(weigh_pairs(pairs[2], weights[4], weights[5]),
                                         weigh_pairs(pairs[3], weights[6], weights[7]));
    outputs[row] = _mm256_srai_epi32(_mm256_add_epi32(even, odd), Round::kShift);
    outputs[kSide - 1 - row] = _mm256_srai_epi32(_mm256_sub_epi32(even, odd), Round::kShift);
  }
  for (Index pair = 0; pair < 4; ++pair) {
    pairs[pair] = _mm256_packs_epi32(outputs[2 * pair], outputs[(2 * pair) + 1]);
  }
}

// Each register comes with two rows: their pairs 0 and 1 in its low half, and 2 and 3 in its high.
MMLOAD_AVX2 MMLOAD_INLINE void transpose(Pairs& pairs) {
  const __m256 rows01 = _mm256_castsi256_ps(pairs[0]);
  const __m256 rows23 = _mm256_castsi256_ps(pairs[1]);
  const __m256 rows45 = _mm256_castsi256_ps(pairs[2]);
  const __m256 rows67 = _mm256_castsi256_ps(pairs[3]);
  const __m256i top02 = _mm256_castps_si256(_mm256_shuffle_ps(rows01, rows23, 0b10'00'10'00));
  const __m256i top13 = _mm256_castps_si256(_mm256_shuffle_ps(rows01, rows23, 0b11'01'11'01));
  const __m256i bottom02 = _mm256_castps_si256(_mm256_shuffle_ps(rows45, rows67, 0b10'00'10'00));
  const __m256i bottom13 = _mm256_castps_si256(_mm256_shuffle_ps(rows45, rows67, 0b11'01'11'01));
  pairs[0] = _mm256_inserti128_si256(top02, _mm256_castsi256_si128(bottom02), 1);
  pairs[1] = _mm256_inserti128_si256(top13, _mm256_castsi256_si128(bottom13), 1);
  pairs[2] = _mm256_permute2x128_si256(top02, bottom02, 0x31);
  pairs[3] = _mm256_permute2x128_si256(top13, bottom13, 0x31);
}

// Each register comes with two columns: their rows 0 to 3 in its low half, and 4 to 7 in its high.
template <int kSide>
MMLOAD_AVX2 MMLOAD_INLINE void store_rows(const Pairs& columns, std::uint8_t* out, Index stride) {
  const __m256i by_row = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
  const __m256i left = _mm256_shuffle_epi8(_mm256_packus_epi16(columns[0], columns[1]), by_row);
  const __m256i right = _mm256_shuffle_epi8(_mm256_packus_epi16(columns[2], columns[3]), by_row);
  std::array<std::uint64_t, kBlockSide> rows;
  store_halves(rows.data(), &rows[4], _mm256_unpacklo_epi32(left, right));
  store_halves(&rows[2], &rows[6], _mm256_unpackhi_epi32(left, right));
  for (int row = 0; row < kSide; ++row) {
    std::memcpy(out + (row * stride), &rows[row], kSide);
  }
}

template <int kSide>
MMLOAD_AVX2 bool idct_avx2(Block coefficients, Block quantizers, std::uint8_t* out, Index stride) {
  Pairs pairs;
  __m256i magnitudes = _mm256_setzero_si256();
  for (Index pair = 0; pair < 4; ++pair) {
    const Index first = pair * 2 * kBlockSide;
    pairs[pair] = _mm256_mullo_epi16(load256(&coefficients[first]), load256(&quantizers[first]));
    magnitudes = _mm256_adds_epu16(magnitudes, _mm256_abs_epi16(pairs[pair]));
  }
  magnitudes = _mm256_adds_epu16(magnitudes, _mm256_srli_epi32(magnitudes, 16));
  const __m256i excess = _mm256_subs_epu16(magnitudes, _mm256_set1_epi16(kLargestColumn));

  pass<kSide, false>(pairs);
  transpose(pairs);
  pass<kSide, true>(pairs);
  store_rows<kSide>(pairs, out, stride);
  return _mm256_testz_si256(excess, excess) != 0;
}

#endif

template <int kSide>
Idct fastest() {
#ifdef MMLOAD_AVX2
  if (uses_avx2()) {
    return idct_avx2<kSide>;
  }
#endif
  return idct_portable<kSide>;
}

}  // namespace

Idct idct_for(int side) {
  switch (side) {
    case 1:
      return idct_to_one_sample;
    case 2:
      return fastest<2>();
    case 4:
      return fastest<4>();
    default:
      return fastest<kBlockSide>();
  }
}

}  // namespace mmload
