/*
 * The planes of a JPEG are rows of luma, then those of Cb, and then those of Cr. They have the whole
 * width, rounded up to 16 pixels, of which only the requested part need be filled. Planes.java has
 * the same layout.
 */
#ifndef BATCHBUS_PLANES_H
#define BATCHBUS_PLANES_H

#include "request.h"

struct plane {
  uint8_t *start;
  size_t stride;
  int top, rows; /* In its own samples. */
};

static inline struct plane plane_of(const struct request *request, int component) {
  size_t stride = ((size_t)request->image_width + 15) / 16 * 16;
  struct plane plane = {request->planes, stride, request->planes_top, request->planes_rows};
  if (component > 0) {
    plane.start += stride * plane.rows;
    plane.stride /= request->across;
    plane.top /= request->down;
    plane.rows /= request->down;
    plane.start += (component - 1) * plane.stride * plane.rows;
  }
  return plane;
}

static inline uint8_t *row_of(struct plane plane, int y) {
  return plane.start + (size_t)(y - plane.top) * plane.stride;
}

/* Rows of a crop are too short for the processor to see them coming. Any address is harmless. */
static inline void prefetch(const uint8_t *start, int bytes) {
  for (int at = 0; at < bytes; at += 64) {
    __builtin_prefetch(start + at);
  }
}

#endif
