#ifndef BATCHBUS_RESAMPLE_H
#define BATCHBUS_RESAMPLE_H

#include <stdint.h>

/* Resampler.java fills this, and Taps.java explains the taps. */
struct resampling {
  const uint8_t *pixels; /* Four bytes each. A vector may be loaded from any of them. */
  int64_t row_bytes;
  const int32_t *down_first, *down_count;
  const float *down_weights;
  const int32_t *across_first;
  const float *across_weights;
  uint32_t *line; /* Room for the source's width, the taps across, and three vectors. */
  float *output;  /* Its first row is first_row. */
  int64_t row_floats, channel_floats;
  int32_t source_width, across_taps;
  int32_t width, capacity, height; /* The capacity is the width, rounded up to whole vectors. */
  int32_t first_row, end_row;
  int32_t max_lanes;
  float scale[3], bias[3];
};

int batchbus_resample(const struct resampling *job);

#endif
