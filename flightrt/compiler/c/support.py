"""What generated C needs ahead of it: rules for its arithmetic, and small helpers in place of a maths library."""

import re

_RULES = """\
#include <stdbool.h>
#include <stdint.h>

/* Every operation rounds once and NaN stays NaN, so that this code and the host's give the same answers. */
#if defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "This file detects bad values by NaN. Build it without -Ofast, -ffast-math and -ffinite-math-only."
#elif defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off", "no-unsafe-math-optimizations")
#else
#pragma STDC FP_CONTRACT OFF
#endif

#if defined(__clang__) && __clang_major__ >= 14
#pragma clang fp reassociate(off)
/* No macro tells of -fno-honor-nans. Under it the optimizer knows this comparison's answer, and the call stays. */
__attribute__((error("This file detects bad values by NaN. Build it without -fno-honor-nans."))) void frt_refuse(void);
__attribute__((used)) static void frt_check_flags(float x)
{
    if (__builtin_constant_p(__builtin_isnan(x))) frt_refuse();
}
#endif

#if defined(__GNUC__)
#pragma GCC diagnostic ignored "-Wfloat-equal"
#define FRT_INLINE static inline __attribute__((always_inline, unused))
#define FRT_INFINITY __builtin_inff()
#define FRT_NAN __builtin_nanf("")
#else
#include <math.h>
#define FRT_INLINE static inline
#define FRT_INFINITY INFINITY
#define FRT_NAN NAN
#endif

#if defined(__GNUC__) && defined(__thumb2__) && defined(__ARM_FP) && (__ARM_FP & 4)
#define FRT_ARM_FPU 1
#else
#define FRT_ARM_FPU 0
#endif
"""

# Each may call only those above it.
_HELPERS = {
    "FRT_WORD_ALIGNED": """\
/* The tuned kernels load two int16 at a time. */
#if defined(__GNUC__)
#define FRT_WORD_ALIGNED __attribute__((aligned(4)))
#else
#define FRT_WORD_ALIGNED
#endif
""",
    "FRT_UNROLL": """\
/* For loops so short that the branch would be a third of their time. Clang needs no telling. */
#if defined(__GNUC__) && __GNUC__ >= 8
#define FRT_UNROLL _Pragma("GCC unroll 4")
#else
#define FRT_UNROLL
#endif
""",
    "frt_word": """\
typedef union {
    float real;
    uint32_t bits;
} frt_word;
""",
    "frt_non_finite": """\
/* The top bit is set for NaN and the infinities, whose exponent alone carries into it. */
FRT_INLINE uint32_t frt_non_finite(float x)
{
    const frt_word word = {x};
    return (word.bits & 0x7f800000u) + 0x00800000u;
}
""",
    "frt_abs": """\
FRT_INLINE float frt_abs(float x)
{
#if defined(__GNUC__)
    return __builtin_fabsf(x);
#else
    return fabsf(x);
#endif
}
""",
    "frt_opaque": """\
/* Stops the compiler from specialising the code that follows for each outcome of a choice, which would put a branch
 * where one conditional move does. */
FRT_INLINE float frt_opaque(float x)
{
#if FRT_ARM_FPU
    __asm__("" : "+t"(x));
#endif
    return x;
}
""",
    "frt_at_least": """\
/* A NaN in x stays NaN. */
FRT_INLINE float frt_at_least(float x, float low)
{
    return frt_opaque(x < low ? low : x);
}
""",
    "frt_at_most": """\
/* A NaN in x stays NaN. */
FRT_INLINE float frt_at_most(float x, float high)
{
    return frt_opaque(x > high ? high : x);
}
""",
    "frt_sqrt": """\
FRT_INLINE float frt_sqrt(float x)
{
#if FRT_ARM_FPU
    /* The built-in would call the C library, to set errno. */
    __asm__("vsqrt.f32 %0, %0" : "+t"(x));
    return x;
#elif defined(__GNUC__)
    return __builtin_sqrtf(x);
#else
    return sqrtf(x);
#endif
}
""",
    "frt_round": """\
/* To the nearest whole number, ties to even. From 2^23 on, a float has no bits for a fraction. */
FRT_INLINE float frt_round(float x)
{
#if FRT_ARM_FPU && defined(__ARM_FEATURE_DIRECTED_ROUNDING)
    __asm__("vrintn.f32 %0, %0" : "+t"(x));
    return x;
#else
    const frt_word given = {x};
    const float size = frt_abs(x), shifted = size + 0x1p23f;
    frt_word rounded = {shifted - 0x1p23f};
    rounded.bits |= given.bits & 0x80000000u;
    return size < 0x1p23f ? rounded.real : x;
#endif
}
""",
    "frt_round_small": """\
/* To the nearest whole number, ties to even, for a size below 2^22. The sum has no bits for a fraction. */
FRT_INLINE float frt_round_small(float x)
{
    const float shifted = x + 0x1.8p23f;
    return shifted - 0x1.8p23f;
}
""",
    "frt_pow2": """\
/* 2^n for a whole n in [-126, 127]. The sum leaves the biased exponent in its low bits. */
FRT_INLINE float frt_pow2(float n)
{
    frt_word word = {n + (0x1p23f + 127.0f)};
    word.bits <<= 23;
    return word.real;
}
""",
    "frt_to_int16": """\
/* Rounds to nearest even and saturates. NaN gives 0. */
FRT_INLINE int16_t frt_to_int16(float x)
{
#if FRT_ARM_FPU
    int32_t whole;
    __asm__("vcvtr.s32.f32 %1, %1\\n\\tvmov %0, %1\\n\\tssat %0, #16, %0" : "=r"(whole), "+t"(x) : : "cc");
    return (int16_t)whole;
#else
    const float held = x > 32767.0f ? 32767.0f : x >= -32768.0f ? x : x < 0.0f ? -32768.0f : 0.0f;
    return (int16_t)frt_round_small(held);
#endif
}
""",
}


def preamble(code: str) -> str:
    """What has to stand before `code` in a source file. Only the helpers that it calls are there."""
    needed: list[str] = []
    for name, text in reversed(_HELPERS.items()):
        # With the name first, the search skips through megabytes of weights; with \b first, it crawls.
        if any(re.search(rf"{name}\b(?<!\w{name})", user) for user in (code, *needed)):
            needed.append(text)
    return "\n".join([_RULES, *reversed(needed)])
