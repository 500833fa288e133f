#include "huffman.h"

#include <setjmp.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

#include "planes.h"

/* Each scan costs a pass over the image, and real files have about ten. */
enum { MAX_SCANS = 500 };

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

static int start(j_decompress_ptr jpeg, struct request *request) {
  jpeg_start_decompress(jpeg);
  /* A cut between two scans raises no warning, nor does any cut in arithmetic codes. */
  if (request->unended && (!has_all_scans(jpeg) || jpeg->arith_code)) {
    return refuse(request, "it ends early");
  }
  return 1;
}

/* Decodes all of the image, a row at a time, and keeps the requested part. */
static int read_pixels(j_decompress_ptr jpeg, struct request *request) {
  request->cmyk = jpeg->num_components == 4;
  jpeg->out_color_space = request->cmyk ? JCS_CMYK : JCS_EXT_RGBX;
  if (!start(jpeg, request)) {
    return 0;
  }
  JSAMPARRAY row = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, jpeg->output_width * 4, 1);
  size_t row_bytes = (size_t)request->width * 4;
  for (int y = -request->top; jpeg_read_scanlines(jpeg, row, 1) == 1; y++) {
    if (y >= 0 && y < request->height) {
      memcpy(request->pixels + y * row_bytes, row[0] + request->left * 4, row_bytes);
    }
    if (jpeg->output_scanline == jpeg->output_height) {
      return !request->unended || jpeg_finish_decompress(jpeg);
    }
  }
  return refuse(request, "it ends early");
}

/* Planes are grey, 4:4:4, 4:2:2 or 4:2:0. libjpeg does not smooth chroma that is 2 samples wide. */
static int fits_planes(j_decompress_ptr jpeg, struct request *request) {
  const jpeg_component_info *all = jpeg->comp_info;
  int across = all[0].h_samp_factor, down = all[0].v_samp_factor;
  int is_grey = jpeg->jpeg_color_space == JCS_GRAYSCALE;
  int fits = jpeg->data_precision == 8 && across <= 2 && down <= across && jpeg->image_width > 4 &&
             jpeg->min_DCT_scaled_size == DCTSIZE && (is_grey || jpeg->jpeg_color_space == JCS_YCbCr);
  for (int i = 1; i < jpeg->num_components; i++) {
    fits &= all[i].h_samp_factor == 1 && all[i].v_samp_factor == 1;
  }
  request->across = is_grey ? 0 : across;
  request->down = is_grey ? 0 : down;
  return fits;
}

/* Decodes all rows, and keeps those that the planes have. */
static int read_all_planes(j_decompress_ptr jpeg, struct request *request) {
  JSAMPROW unwanted = jpeg->mem->alloc_small((j_common_ptr)jpeg, JPOOL_IMAGE, plane_of(request, 0).stride);
  JSAMPROW rows[3][2 * DCTSIZE];
  JSAMPARRAY planes[] = {rows[0], rows[1], rows[2]};
  for (int band = 0; jpeg->output_scanline < jpeg->output_height; band++) {
    for (int i = 0; i < jpeg->num_components; i++) {
      struct plane plane = plane_of(request, i);
      int count = jpeg->comp_info[i].v_samp_factor * DCTSIZE;
      for (int y = band * count; y < (band + 1) * count; y++) {
        rows[i][y % count] = y >= plane.top && y < plane.top + plane.rows ? row_of(plane, y) : unwanted;
      }
    }
    if (jpeg_read_raw_data(jpeg, planes, 2 * DCTSIZE) == 0) {
      return refuse(request, "it ends early");
    }
  }
  return !request->unended || jpeg_finish_decompress(jpeg);
}

static int read_planes(j_decompress_ptr jpeg, struct request *request) {
  jpeg->raw_data_out = TRUE;
  jpeg_calc_output_dimensions(jpeg);
  request->has_planes = fits_planes(jpeg, request);
  if (!request->has_planes || request->planes == NULL) {
    return 1;
  }
  if (!start(jpeg, request)) {
    return 0;
  }
  if (!request->unended && read_ordinary_scan(jpeg, request)) {
    return 1;
  }
  request->has_points = 0;
  return read_all_planes(jpeg, request);
}

static int guarded(int (*read)(j_decompress_ptr, struct request *), struct request *request) {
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
    jpeg_mem_src(&jpeg, request->file, request->file_bytes);
    jpeg_read_header(&jpeg, TRUE);
    int agrees = jpeg.image_width == (JDIMENSION)request->image_width &&
                 jpeg.image_height == (JDIMENSION)request->image_height;
    decoded = agrees ? read(&jpeg, request) : refuse(request, "its headers disagree about its size");
  }
  jpeg_destroy_decompress(&jpeg);
  return decoded;
}

/* Tells which planes the file has. If there is memory, fills them for the part and 2 pixels around it. */
int batchbus_jpeg_planes(struct request *request) {
  return guarded(read_planes, request);
}

/* Takes any JPEG, and fills the pixels. */
int batchbus_jpeg(struct request *request) {
  return guarded(read_pixels, request);
}
