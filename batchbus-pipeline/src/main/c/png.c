#include "request.h"

#include <string.h>

#include <png.h>

struct input {
  const uint8_t *next;
  size_t left;
};

static void leave(png_structp png, png_const_charp message) {
  refuse(png_get_error_ptr(png), message);
  png_longjmp(png, 1);
}

static void ignore(png_structp png, png_const_charp message) {
  (void)png;
  (void)message;
}

static void read_bytes(png_structp png, png_bytep target, size_t count) {
  struct input *input = png_get_io_ptr(png);
  if (count > input->left) {
    png_error(png, "it is cut off");
  }
  memcpy(target, input->next, count);
  input->next += count;
  input->left -= count;
}

static void decode(png_structp png, png_infop info, struct request *request) {
  png_set_user_limits(png, request->image_width, request->image_height);
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1); /* Skips all metadata. */
  png_read_info(png, info);
  png_set_expand(png);
  png_set_scale_16(png);
  png_set_gray_to_rgb(png);
  png_set_filler(png, 0xff, PNG_FILLER_AFTER);
  int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  size_t row_bytes = (size_t)request->image_width * 4;
  if (png_get_rowbytes(png, info) != row_bytes) {
    png_error(png, "its headers disagree about its size");
  }
  for (int pass = 0; pass < passes; pass++) {
    for (int row = 0; row < request->image_height; row++) {
      png_read_row(png, request->pixels + row * row_bytes, NULL);
    }
  }
}

/* Decodes the whole image. */
int batchbus_png(struct request *request) {
  struct input input = {request->file, request->file_bytes};
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, request, leave, ignore);
  png_infop info = png_create_info_struct(png);
  volatile int decoded = 0;
  if (info == NULL) {
    refuse(request, "there is no memory for it");
  } else if (setjmp(png_jmpbuf(png)) == 0) {
    png_set_read_fn(png, &input, read_bytes);
    decode(png, info, request);
    decoded = 1;
  }
  png_destroy_read_struct(&png, &info, NULL);
  return decoded;
}
