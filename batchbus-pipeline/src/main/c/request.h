/*
 * libjpeg and libpng leave a bad file by longjmp, which must not cross a Java frame, and libtiff
 * reports through variadic callbacks. Each guard wraps one library's calls and returns 1, or 0 with
 * a message. Java chooses what to decode, and where to; see NativeCodecs.java.
 */
#ifndef BATCHBUS_REQUEST_H
#define BATCHBUS_REQUEST_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

struct request {
  const uint8_t *file;
  size_t file_bytes;
  uint8_t *pixels; /* Four bytes each, in rows of `width`. */
  int32_t image_width, image_height;
  int32_t left, top, width, height; /* The part to decode. */
  int32_t orientation;
  int32_t cmyk;
  int32_t unended; /* The JPEG lacks its end marker, so only decoding tells whether it is cut off. */
  int64_t library_bytes; /* About how much the library allocates to decode the file. */
  uint8_t *planes;       /* A JPEG's samples as it stores them; see planes.h. */
  int32_t planes_top, planes_rows; /* Multiples of 16. */
  int32_t across, down;            /* How many pixels share a sample of chroma. 0 for grey. */
  int32_t has_planes;
  int32_t reduction;  /* 1, 2, 4 or 8: the side of the square that each pixel is the mean of. */
  int32_t has_points; /* Whether the points are filled, before the call and after it. */
  int32_t max_lanes;  /* Unless it is 0, it limits the width of vectors. */
  uint64_t *points;   /* The seek index; see huffman.c. */
  size_t point_count;
  char message[256];
};

#define INLINE __attribute__((always_inline)) static inline

static inline int refuse(struct request *request, const char *message) {
  snprintf(request->message, sizeof request->message, "%.255s", message);
  return 0;
}

#endif
