/*
 * Resizes and normalises. For each output row, it averages the source rows into one line, and then
 * averages along that line. In the line a pixel is three channels of 10 bits, so that one load
 * fetches all three. Plain multiplies and adds give the same bits at any width of vector.
 *
 * This file includes itself once for each width.
 */
#ifndef LANES
#include "resample.h"

#include <string.h>

enum { BITS = 10, CHANNEL = (1 << BITS) - 1, STEPS_PER_LEVEL = 4, HIGHEST = 255 * STEPS_PER_LEVEL };

#define LANES 4
#define NAMED(name) name##_plain
#define TARGET
#include "resample.c"

#ifdef __x86_64__
#include <immintrin.h>

#define LANES 8
#define NAMED(name) name##_avx2
#define TARGET __attribute__((target("avx2")))
#include "resample.c"

#define LANES 16
#define NAMED(name) name##_avx512
#define TARGET __attribute__((target("avx512f")))
#include "resample.c"
#endif

int batchbus_resample(const struct resampling *job) {
#ifdef __x86_64__
  if (job->max_lanes >= 16 && __builtin_cpu_supports("avx512f")) {
    return resample_avx512(job);
  }
  if (job->max_lanes >= 8 && __builtin_cpu_supports("avx2")) {
    return resample_avx2(job);
  }
#endif
  return resample_plain(job);
}

#else
#define ints NAMED(ints)
#define floats NAMED(floats)
#define INLINE TARGET __attribute__((always_inline)) static inline

typedef int32_t ints __attribute__((vector_size(4 * LANES), aligned(1), may_alias));
typedef float floats __attribute__((vector_size(4 * LANES), aligned(1), may_alias));

/* A bicubic sum overshoots. Floats that are not negative compare as their bits do. */
INLINE floats NAMED(clamp)(floats sums, float highest) {
  ints bits = (ints)sums & ~((ints)sums >> 31), limit = (ints)((floats){0} + highest), over = bits > limit;
  return (floats)((bits & ~over) | (limit & over));
}

/* Adding 2^23 leaves a small number, rounded, in a float's lowest bits. */
INLINE ints NAMED(steps)(floats sums, float unit) {
  return (ints)(NAMED(clamp)(sums * (STEPS_PER_LEVEL / unit), HIGHEST) + 0x1p23f) & CHANNEL;
}

INLINE void NAMED(blend_rows)(const struct resampling *job, int y) {
  const uint8_t *top = job->pixels + job->down_first[y] * job->row_bytes;
  for (int x = 0; x < job->source_width; x += LANES) {
    floats red = {0}, green = {0}, blue = {0};
    for (int tap = 0; tap < job->down_count[y]; tap++) {
      ints pixels = *(const ints *)(top + tap * job->row_bytes + 4 * x);
      float weight = job->down_weights[tap * job->height + y];
      red += weight * __builtin_convertvector(pixels & 0xff, floats);
      green += weight * __builtin_convertvector(pixels & 0xff00, floats);
      blue += weight * __builtin_convertvector(pixels & 0xff0000, floats);
    }
    *(ints *)(job->line + x) = NAMED(steps)(red, 1) | NAMED(steps)(green, 0x100) << BITS |
                               NAMED(steps)(blue, 0x10000) << 2 * BITS;
  }
}

/* If the places are near, they lie within two vectors, and picking from those beats a gather. */
INLINE ints NAMED(pick)(const uint32_t *line, ints places, int are_near) {
#if LANES == 16
  return (ints)(are_near ? _mm512_permutex2var_epi32(_mm512_loadu_si512(line), (__m512i)places,
                                                     _mm512_loadu_si512(line + LANES))
                         : _mm512_i32gather_epi32((__m512i)places, line, 4));
#elif LANES == 8
  if (are_near) {
    __m256 low = _mm256_permutevar8x32_ps(*(const floats *)line, (__m256i)places);
    __m256 high = _mm256_permutevar8x32_ps(*(const floats *)(line + LANES), (__m256i)places);
    return (ints)_mm256_blendv_ps(low, high, (__m256)(places >= LANES));
  }
  return (ints)_mm256_i32gather_epi32((const int *)line, (__m256i)places, 4);
#else
  (void)are_near;
  return (ints){line[places[0]], line[places[1]], line[places[2]], line[places[3]]};
#endif
}

/* Each vector's lowest place is at its start, or at its end if the picture is flipped. */
INLINE int NAMED(start_of)(const int32_t *first) {
  return first[0] < first[LANES - 1] ? first[0] : first[LANES - 1];
}

INLINE void NAMED(blend_columns)(const struct resampling *job, float *row, int are_near) {
  for (int x = 0; x < job->width; x += LANES) {
    int start = NAMED(start_of)(job->across_first + x);
    ints places = *(const ints *)(job->across_first + x) - start;
    floats sums[3] = {{0}, {0}, {0}};
    for (int tap = 0; tap < job->across_taps; tap++) {
      ints pixels = NAMED(pick)(job->line + start + tap, places, are_near);
      floats weights = *(const floats *)(job->across_weights + tap * job->capacity + x);
      for (int i = 0; i < 3; i++) {
        sums[i] += weights * __builtin_convertvector(pixels & CHANNEL << i * BITS, floats);
      }
    }
    for (int i = 0; i < 3; i++) {
      floats values = NAMED(clamp)(sums[i], HIGHEST << i * BITS) * job->scale[i] + job->bias[i];
      float *to = row + i * job->channel_floats + x;
      if (x + LANES <= job->width) {
        *(floats *)to = values;
      } else {
        floats rest = values;
        memcpy(to, &rest, (job->width - x) * sizeof *to);
      }
    }
  }
}

TARGET static int NAMED(resample)(const struct resampling *given) {
  const struct resampling job = *given; /* No store can change a copy, so it stays in registers. */
  int are_near = 1;
  for (int x = 0; x < job.capacity; x++) {
    int start = NAMED(start_of)(job.across_first + x / LANES * LANES);
    are_near &= (unsigned)(job.across_first[x] - start) < 2 * LANES;
  }
  for (int y = job.first_row; y < job.end_row; y++) {
    float *row = job.output + (y - job.first_row) * job.row_floats;
    NAMED(blend_rows)(&job, y);
    if (are_near) {
      NAMED(blend_columns)(&job, row, 1);
    } else {
      NAMED(blend_columns)(&job, row, 0);
    }
  }
  return 1;
}

#undef LANES
#undef NAMED
#undef TARGET
#endif
