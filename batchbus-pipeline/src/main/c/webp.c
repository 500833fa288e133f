#include "request.h"

#include <webp/decode.h>

/*
 * Takes one frame's bitstream and reads its size. If `pixels` is set, decodes it there, into rows
 * of `image_width`, where it must fill `width` by `height`.
 */
int batchbus_webp(struct request *request) {
  int width, height;
  if (!WebPGetInfo(request->file, request->file_bytes, &width, &height)) {
    return 0;
  }
  if (request->pixels == NULL) {
    request->image_width = width;
    request->image_height = height;
    return 1;
  }
  size_t row_bytes = (size_t)request->image_width * 4;
  return width == request->width && height == request->height &&
         WebPDecodeRGBAInto(request->file, request->file_bytes, request->pixels,
                            row_bytes * (height - 1) + (size_t)width * 4, row_bytes) != NULL;
}
