#include "request.h"

#include <stdlib.h>
#include <string.h>

#include <tiffio.h>
#include <webp/decode.h>

enum { MAX_EXTRA_SAMPLES = 8, MAX_ALLOCATION_BYTES = 2000000000, ERROR_BYTES = 1024, MAX_WEBP_SIDE = 16383 };

struct input {
  struct request *request;
  toff_t at;
};

static tmsize_t read_bytes(thandle_t handle, void *target, tmsize_t count) {
  struct input *input = handle;
  size_t size = input->request->file_bytes;
  if (input->at >= size || count < 0) {
    return 0;
  }
  size_t copied = (size_t)count < size - input->at ? (size_t)count : size - input->at;
  memcpy(target, input->request->file + input->at, copied);
  input->at += copied;
  return copied;
}

static toff_t size_of(thandle_t handle) { return ((struct input *)handle)->request->file_bytes; }

static toff_t seek(thandle_t handle, toff_t offset, int from) {
  struct input *input = handle;
  return input->at = offset + (from == SEEK_CUR ? input->at : from == SEEK_END ? size_of(handle) : 0);
}

static int close_nothing(thandle_t handle) {
  (void)handle;
  return 0;
}

static int record(TIFF *tiff, void *data, const char *module, const char *format, va_list values) {
  (void)tiff;
  (void)module;
  struct request *request = data;
  if (request->message[0] == '\0') {
    vsnprintf(request->message, sizeof request->message, format, values);
  }
  return 1;
}

/* These codecs only warn of damaged data, and invent pixels. */
static int warn(TIFF *tiff, void *data, const char *module, const char *format, va_list values) {
  int damage = module != NULL && (strcmp(module, "JPEGLib") == 0 || strncmp(module, "Fax", 3) == 0);
  return damage ? record(tiff, data, module, format, values) : 1;
}

/* libtiff multiplies the colours by an alpha channel, unless it believes that this was done. Returns whether it was. */
static int keep_colours(TIFF *tiff) {
  uint16_t count, *kinds, changed[MAX_EXTRA_SAMPLES];
  if (!TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds) || count == 0) {
    return 0;
  }
  if (count <= MAX_EXTRA_SAMPLES && kinds[0] == EXTRASAMPLE_UNASSALPHA) {
    memcpy(changed, kinds, count * sizeof *kinds);
    changed[0] = EXTRASAMPLE_ASSOCALPHA;
    TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, count, changed);
    return 0;
  }
  return kinds[0] == EXTRASAMPLE_ASSOCALPHA;
}

static void divide_by_alpha(uint8_t *pixel, size_t count) {
  for (; count > 0; count--, pixel += 4) {
    for (int channel = 0; channel < 3; channel++) {
      int value = pixel[3] == 0 ? 0 : pixel[channel] * 255 / pixel[3];
      pixel[channel] = value < 255 ? value : 255;
    }
  }
}

struct reader {
  TIFFRGBAImage image;
  tileContigRoutine put;
};

/* Where the picture ends inside a tile, libtiff's step to the next row forgets the extra samples of grey and palette pixels. */
static void put_row_by_row(TIFFRGBAImage *image, uint32_t *target, uint32_t x, uint32_t y, uint32_t width, uint32_t height,
                           int32_t from_skew, int32_t to_skew, unsigned char *tile) {
  (void)from_skew;
  tmsize_t row_bytes = TIFFTileRowSize(image->tif);
  for (int64_t row = 0; row < height; row++) {
    ((struct reader *)image)->put(image, target + row * ((int64_t)width + to_skew), x, y + row, width, 1, 0, 0, tile + row * row_bytes);
  }
}

static int read_as_stored(TIFF *tiff, struct request *request) {
  int is_multiplied = keep_colours(tiff);
  char error[ERROR_BYTES];
  struct reader reader;
  TIFFRGBAImage *image = &reader.image;
  if (!TIFFRGBAImageBegin(image, tiff, 1, error)) {
    return refuse(request, error);
  }
  image->req_orientation = image->orientation;
  if (TIFFIsTiled(tiff) && image->isContig && image->samplesperpixel > 1 &&
      (image->photometric <= PHOTOMETRIC_MINISBLACK || image->photometric == PHOTOMETRIC_PALETTE)) {
    reader.put = image->put.contig;
    image->put.contig = put_row_by_row;
  }
  int decoded = TIFFRGBAImageGet(image, (uint32_t *)request->pixels, image->width, image->height) && request->message[0] == '\0';
  if (decoded && is_multiplied) {
    divide_by_alpha(request->pixels, (size_t)image->width * image->height);
  }
  TIFFRGBAImageEnd(image);
  return decoded;
}

/* This build of libtiff lacks WebP, where each strip or tile is a whole WebP file. */
static int read_webp_parts(TIFF *tiff, struct request *request) {
  uint32_t width = request->image_width, height = request->image_height, across = width, down = height;
  if (TIFFIsTiled(tiff)) {
    TIFFGetField(tiff, TIFFTAG_TILEWIDTH, &across);
    TIFFGetField(tiff, TIFFTAG_TILELENGTH, &down);
  } else {
    TIFFGetFieldDefaulted(tiff, TIFFTAG_ROWSPERSTRIP, &down);
    down = down < height ? down : height;
  }
  int fits = across > 0 && across <= MAX_WEBP_SIDE && down > 0 && down <= MAX_WEBP_SIDE;
  size_t row_bytes = (size_t)across * 4;
  uint8_t *part = fits ? malloc(row_bytes * down) : NULL;
  int decoded = part != NULL;
  for (uint32_t top = 0, index = 0; decoded && top < height; top += down) {
    for (uint32_t left = 0; decoded && left < width; left += across, index++) {
      uint64_t at = TIFFGetStrileOffset(tiff, index), bytes = TIFFGetStrileByteCount(tiff, index);
      int columns = width - left < across ? width - left : across, rows = height - top < down ? height - top : down;
      int stored_columns, stored_rows;
      decoded = at <= request->file_bytes && bytes <= request->file_bytes - at &&
                WebPGetInfo(request->file + at, bytes, &stored_columns, &stored_rows) &&
                stored_columns == (int)across && stored_rows >= rows &&
                WebPDecodeRGBAInto(request->file + at, bytes, part, row_bytes * down, row_bytes) != NULL;
      for (int y = 0; decoded && y < rows; y++) {
        memcpy(request->pixels + ((size_t)(top + y) * width + left) * 4, part + y * row_bytes, (size_t)columns * 4);
      }
    }
  }
  free(part);
  return decoded || refuse(request, "its WebP data is damaged");
}

static int decode(TIFF *tiff, struct request *request) {
  uint32_t width = 0, height = 0;
  uint16_t orientation, format, compression;
  request->message[0] = '\0'; /* Errors in tags that libtiff got past do not touch the pixels. */
  TIFFGetField(tiff, TIFFTAG_IMAGEWIDTH, &width);
  TIFFGetField(tiff, TIFFTAG_IMAGELENGTH, &height);
  TIFFGetFieldDefaulted(tiff, TIFFTAG_ORIENTATION, &orientation);
  TIFFGetFieldDefaulted(tiff, TIFFTAG_SAMPLEFORMAT, &format);
  TIFFGetFieldDefaulted(tiff, TIFFTAG_COMPRESSION, &compression);
  if (format != SAMPLEFORMAT_UINT) {
    return refuse(request, "its samples are signed or floating-point numbers");
  }
  char error[ERROR_BYTES];
  if (compression != COMPRESSION_WEBP && !TIFFRGBAImageOK(tiff, error)) {
    return refuse(request, error);
  }
  request->image_width = width;
  request->image_height = height;
  request->orientation = orientation;
  if (request->pixels == NULL) {
    /* It holds one strip or tile at a time: as it is stored, and decoded, for each of four planes. */
    uint16_t planar;
    TIFFGetFieldDefaulted(tiff, TIFFTAG_PLANARCONFIG, &planar);
    uint64_t part = TIFFIsTiled(tiff) ? TIFFTileSize64(tiff) : TIFFStripSize64(tiff);
    part = part < MAX_ALLOCATION_BYTES ? part : MAX_ALLOCATION_BYTES;
    request->library_bytes = part * (planar == PLANARCONFIG_SEPARATE || compression == COMPRESSION_WEBP ? 4 : 1) +
                             (part < request->file_bytes ? part : request->file_bytes);
    return 1;
  }
  return compression == COMPRESSION_WEBP ? read_webp_parts(tiff, request) : read_as_stored(tiff, request);
}

/* Reads the first page's size and orientation, and decodes it whole if `pixels` is set. */
int batchbus_tiff(struct request *request) {
  struct input input = {request, 0};
  TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
  if (options == NULL) {
    return refuse(request, "there is no memory for it");
  }
  TIFFOpenOptionsSetErrorHandlerExtR(options, record, request);
  TIFFOpenOptionsSetWarningHandlerExtR(options, warn, request);
  TIFFOpenOptionsSetMaxSingleMemAlloc(options, MAX_ALLOCATION_BYTES);
  TIFF *tiff = TIFFClientOpenExt("", "rm", &input, read_bytes, read_bytes, seek, close_nothing,
                                 size_of, NULL, NULL, options);
  TIFFOpenOptionsFree(options);
  if (tiff == NULL) {
    return 0;
  }
  int decoded = decode(tiff, request);
  TIFFClose(tiff);
  return decoded;
}
