// Chooses between the AVX2 kernels and the portable ones, which give the same bits.
#pragma once

#include <atomic>

#ifdef __x86_64__
#include <immintrin.h>

#define MMLOAD_AVX2 [[gnu::target("avx2,bmi,bmi2,movbe")]]
#endif

#define MMLOAD_INLINE [[gnu::always_inline]] inline

namespace mmload {

// Every processor with AVX2 and BMI2 also has MOVBE, which not all compilers can ask about.
inline bool cpu_has_avx2() {
#ifdef MMLOAD_AVX2
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
#else
  return false;
#endif
}

inline std::atomic<bool>& avx2_switch() {
  static std::atomic<bool> is_on = cpu_has_avx2();
  return is_on;
}

inline bool uses_avx2() { return avx2_switch().load(std::memory_order_relaxed); }
inline void allow_avx2(bool is_allowed) { avx2_switch() = is_allowed && cpu_has_avx2(); }

#ifdef MMLOAD_AVX2

MMLOAD_AVX2 MMLOAD_INLINE __m256i load256(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}

MMLOAD_AVX2 MMLOAD_INLINE void store256(void* to, __m256i bytes) {
  _mm256_storeu_si256(static_cast<__m256i*>(to), bytes);
}

MMLOAD_AVX2 MMLOAD_INLINE void store_halves(void* low, void* high, __m256i bytes) {
  _mm256_storeu2_m128i(static_cast<__m128i*>(high), static_cast<__m128i*>(low), bytes);
}

// Returns the sum of each pair of 16-bit lanes, weighted by `first` and `second`, in 32 bits.
MMLOAD_AVX2 MMLOAD_INLINE __m256i weigh_pairs(__m256i pairs, int first, int second) {
  return _mm256_madd_epi16(pairs, _mm256_set1_epi32((second << 16) | (first & 0xFFFF)));
}

template <auto kLoop, typename... Arguments>
MMLOAD_AVX2 auto compiled_for_avx2(Arguments... arguments) {
  return kLoop(arguments...);
}

#endif

// Calls an MMLOAD_INLINE function of plain C++, which the compiler builds once for each processor.
template <auto kLoop, typename... Arguments>
auto call_for_this_cpu(Arguments... arguments) {
#ifdef MMLOAD_AVX2
  if (uses_avx2()) {
    return compiled_for_avx2<kLoop>(arguments...);
  }
#endif
  return kLoop(arguments...);
}

}  // namespace mmload
