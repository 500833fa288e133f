/*
 * Turns a part of a JPEG's planes into pixels. At full size, they have exactly libjpeg's smoothing
 * and rounding.
 */
#include "planes.h"

enum { RUN = 1024, VECTOR = 64, ROWS_AHEAD = 4 };

INLINE int clamp(int value, int highest) {
  return value < 0 ? 0 : value > highest ? highest : value;
}

/* The factors are libjpeg's, in 65536ths. */
INLINE void convert(const uint8_t *restrict luma, const uint8_t *restrict blues,
                    const uint8_t *restrict reds, uint32_t *restrict pixels, int count) {
  for (int x = 0; x < count; x++) {
    int y = luma[x], cb = blues[x] - 128, cr = reds[x] - 128;
    int red = y + ((91881 * cr + 32768) >> 16);
    int green = y + ((32768 - 22554 * cb - 46802 * cr) >> 16);
    int blue = y + ((116130 * cb + 32768) >> 16);
    pixels[x] = clamp(red, 255) | clamp(green, 255) << 8 | clamp(blue, 255) << 16;
  }
}

/* Gives each pixel 3/4 of its own sample and 1/4 of the next nearest, in each halved direction. */
INLINE const uint8_t *widen(const struct request *request, struct plane plane, int left, int y,
                            int count, uint8_t *restrict wide) {
  int is_tall = request->down == 2, own = y >> is_tall, first = left / 2;
  int other = is_tall ? clamp(own + 2 * (y & 1) - 1, (request->image_height - 1) / 2) : own;
  const uint8_t *near = row_of(plane, own), *far = row_of(plane, other);
  int samples = (left + count - 1) / 2 + 1 - first, last = (request->image_width - 1) / 2;
  int before = clamp(first - 1, last), after = clamp(first + samples, last);
  uint16_t sums[RUN / 2 + 3], even = is_tall ? 8 : 4, odd = is_tall ? 7 : 8;
  for (int i = 0; i < samples; i++) {
    sums[i + 1] = 3 * near[first + i] + far[first + i];
  }
  sums[0] = 3 * near[before] + far[before];
  sums[samples + 1] = 3 * near[after] + far[after];
  for (int i = 0; i < samples; i++) {
    wide[2 * i] = (uint16_t)(3 * sums[i + 1] + sums[i] + even) >> 4;
    wide[2 * i + 1] = (uint16_t)(3 * sums[i + 1] + sums[i + 2] + odd) >> 4;
  }
  return wide + left % 2;
}

/* Averages boxes of samples. It is compiled once for each size of box. */
INLINE void average_boxes(struct plane plane, int left, int y, int count, int across, int down,
                          uint8_t *restrict means) {
  uint16_t sums[RUN * 8];
  const uint8_t *restrict row = row_of(plane, y * down) + left * across;
  for (int x = 0; x < count * across; x++) {
    sums[x] = row[x] + row[plane.stride + x];
  }
  for (int i = 2; i < down; i += 2) {
    for (int x = 0; x < count * across; x++) {
      sums[x] += row[i * plane.stride + x] + row[(i + 1) * plane.stride + x];
    }
  }
  int shift = __builtin_ctz(across * down);
  uint16_t half = (across * down - y % 2) / 2; /* Ties go up and down in turn. */
  for (int x = 0; x < count; x++) {
    uint16_t sum = half;
    for (int i = 0; i < across; i++) {
      sum += sums[x * across + i];
    }
    means[x] = sum >> shift;
  }
}

/* Returns a component's sample for each pixel of a run. */
INLINE const uint8_t *samples_of(const struct request *request, int component, int left, int y,
                                            int count, uint8_t *restrict room) {
  struct plane plane = plane_of(request, component);
  int across = request->reduction / (component > 0 ? request->across : 1);
  int down = request->reduction / (component > 0 ? request->down : 1);
  if (request->reduction == 1) {
    int is_wide = across == 0, is_tall = down == 0;
    prefetch(row_of(plane, (y >> is_tall) + ROWS_AHEAD) + (left >> is_wide), (count >> is_wide) + 64);
  }
  if (across == 0) {
    return widen(request, plane, left, y, count, room);
  } else if (down == 1) {
    return row_of(plane, y) + left;
  } else if (across == 1) {
    average_boxes(plane, left, y, count, 1, down, room);
  } else if (across == 2) {
    average_boxes(plane, left, y, count, 2, down, room);
  } else if (across == 4) {
    average_boxes(plane, left, y, count, 4, down, room);
  } else {
    average_boxes(plane, left, y, count, 8, down, room);
  }
  return room;
}

INLINE void convert_run(const struct request *request, int left, int y, int count,
                                   uint32_t *restrict pixels) {
  uint8_t room[3][RUN + 2];
  const uint8_t *luma = samples_of(request, 0, left, y, count, room[0]);
  if (request->across == 0) {
    for (int x = 0; x < count; x++) {
      pixels[x] = luma[x] * 0x010101;
    }
    return;
  }
  const uint8_t *blues = samples_of(request, 1, left, y, count, room[1]);
  const uint8_t *reds = samples_of(request, 2, left, y, count, room[2]);
  /* Whole vectors, of which the last overlaps, are much faster than a rest of single pixels. */
  int whole = count < VECTOR ? count : count / VECTOR * VECTOR, rest = count - VECTOR;
  convert(luma, blues, reds, pixels, whole);
  if (whole < count) {
    convert(luma + rest, blues + rest, reds + rest, pixels + rest, VECTOR);
  }
}

INLINE int convert_all(const struct request *request) {
  for (int y = 0; y < request->height; y++) {
    uint32_t *row = (uint32_t *)request->pixels + (size_t)y * request->width;
    for (int x = 0; x < request->width; x += RUN) {
      convert_run(request, request->left + x, request->top + y, clamp(request->width - x, RUN), row + x);
    }
  }
  return 1;
}

/* The loops are plain, and the compiler makes a version for each width of vector. */
#ifdef __x86_64__
__attribute__((target("avx512bw,avx512vl"))) static int convert_on_avx512(const struct request *request) {
  return convert_all(request);
}

__attribute__((target("avx2"))) static int convert_on_avx2(const struct request *request) {
  return convert_all(request);
}
#endif

/* The part counts in reduced pixels. At full size, it reads up to 2 pixels around that. */
int batchbus_planes(struct request *request) {
#ifdef __x86_64__
  int lanes = request->max_lanes > 0 ? request->max_lanes : 16;
  if (lanes >= 16 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
    return convert_on_avx512(request);
  }
  if (lanes >= 8 && __builtin_cpu_supports("avx2")) {
    return convert_on_avx2(request);
  }
#endif
  return convert_all(request);
}
