#include "huffman.h"

#include <setjmp.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

/* Each scan costs a pass over the image, and real files have about ten. */
enum { MAX_SCANS = 500, ROWS_PER_CALL = 16 };

struct guard {
  struct jpeg_error_mgr errors;
  jmp_buf exit;
  struct request *request;
};

static void leave(j_common_ptr jpeg) {
  struct guard *guard = (struct guard *)jpeg->err;
  jpeg->err->format_message(jpeg, guard->request->message);
  longjmp(guard->exit, 1);
}

/* After most warnings libjpeg would invent pixels. These few leave the picture whole. */
static void warn(j_common_ptr jpeg, int level) {
  int code = jpeg->err->msg_code;
  int in_scans = ((j_decompress_ptr)jpeg)->input_scan_number > 0;
  int is_unended = ((struct guard *)jpeg->err)->request->unended;
  /* Without an end marker, data that is left over may be other bytes that followed a cut. */
  int harmless = in_scans && is_unended ? JWRN_JPEG_EOF : JWRN_EXTRANEOUS_DATA;
  if (level < 0 && code != harmless && code != JWRN_JFIF_MAJOR && code != JWRN_ADOBE_XFORM &&
      code != JWRN_NOT_SEQUENTIAL) {
    leave(jpeg);
  }
}

static void count_scans(j_common_ptr jpeg) {
  if (((j_decompress_ptr)jpeg)->input_scan_number > MAX_SCANS) {
    struct guard *guard = (struct guard *)jpeg->err;
    refuse(guard->request, "it has over 500 scans");
    longjmp(guard->exit, 1);
  }
}

static int has_all_scans(j_decompress_ptr jpeg) {
  int has_all = 1;
  for (int i = 0; i < jpeg->num_components; i++) {
    has_all &= jpeg->comp_info[i].quant_table != NULL; /* Its first scan sets this. */
    for (int k = 0; jpeg->progressive_mode && k < DCTSIZE2; k++) {
      has_all &= jpeg->coef_bits[i][k] == 0; /* How many of its bits are still to come. */
    }
  }
  return has_all;
}

/* Decodes all of the image, a row at a time, and keeps the requested part. */
static int read_all(j_decompress_ptr jpeg, struct request *request) {
  JSAMPARRAY row = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, jpeg->output_width * 4, 1);
  size_t row_bytes = (size_t)request->width * 4;
  for (int y = -request->top; jpeg_read_scanlines(jpeg, row, 1) == 1; y++) {
    if (y >= 0 && y < request->height) {
      memcpy(request->pixels + y * row_bytes, row[0] + request->left * 4, row_bytes);
    }
    if (jpeg->output_scanline == jpeg->output_height) {
      return jpeg_finish_decompress(jpeg);
    }
  }
  return refuse(request, "it ends early");
}

static int read_part(j_decompress_ptr jpeg, struct request *request) {
  shortcut_huffman(jpeg, request);
  JDIMENSION left = request->left, width = request->width;
  jpeg_crop_scanline(jpeg, &left, &width);
  request->left = left;
  request->width = width;
  if (request->top > 0) {
    jpeg_skip_scanlines(jpeg, request->top);
  }
  for (int done = 0; done < request->height;) {
    JSAMPROW rows[ROWS_PER_CALL];
    int count = 0;
    for (; count < ROWS_PER_CALL && done + count < request->height; count++) {
      rows[count] = request->pixels + (size_t)(done + count) * width * 4;
    }
    count = jpeg_read_scanlines(jpeg, rows, count);
    if (count == 0) {
      return refuse(request, "it ends early");
    }
    done += count;
  }
  return 1;
}

static int decode(j_decompress_ptr jpeg, struct request *request) {
  jpeg_mem_src(jpeg, request->file, request->file_bytes);
  jpeg_read_header(jpeg, TRUE);
  if (jpeg->image_width != (JDIMENSION)request->image_width ||
      jpeg->image_height != (JDIMENSION)request->image_height) {
    return refuse(request, "its headers disagree about its size");
  }
  request->cmyk = jpeg->num_components == 4;
  jpeg->out_color_space = request->cmyk ? JCS_CMYK : JCS_EXT_RGBX;
  jpeg_start_decompress(jpeg);
  int is_complete = has_all_scans(jpeg);
  /* A cut between two scans raises no warning, nor does any cut in arithmetic codes. */
  if (request->unended && (!is_complete || jpeg->arith_code)) {
    return refuse(request, "it ends early");
  }
  /* libjpeg guesses what a missing scan held from the blocks around, which a crop would change. */
  return is_complete && !request->unended ? read_part(jpeg, request) : read_all(jpeg, request);
}

/* `pixels` must have room for rows that start up to 31 pixels further left. */
int batchbus_jpeg(struct request *request) {
  /* A new decompressor each time: an old one would lend its tables to a file that lacks them. */
  struct jpeg_decompress_struct jpeg = {0};
  struct jpeg_progress_mgr progress = {.progress_monitor = count_scans};
  struct guard guard = {.request = request};
  jpeg.err = jpeg_std_error(&guard.errors);
  guard.errors.error_exit = leave;
  guard.errors.emit_message = warn;
  volatile int decoded = 0;
  if (setjmp(guard.exit) == 0) {
    jpeg_create_decompress(&jpeg);
    jpeg.progress = &progress;
    decoded = decode(&jpeg, request);
  }
  jpeg_destroy_decompress(&jpeg);
  return decoded;
}
