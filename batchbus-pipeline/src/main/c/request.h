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
  int32_t left, top, width, height; /* The part to decode. A guard may widen it. */
  int32_t orientation;
  int32_t cmyk;
  int32_t unended; /* The JPEG lacks its end marker, so only decoding tells whether it is cut off. */
  int64_t library_bytes; /* About how much the library allocates to decode the file. */
  char message[256];
};

static inline int refuse(struct request *request, const char *message) {
  snprintf(request->message, sizeof request->message, "%.255s", message);
  return 0;
}

#endif
