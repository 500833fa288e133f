/*
 * The fuzz target for the C in batchbus-pipeline/src/main/c. An input is an image file. It fails if
 * a guard leaves its memory or leaves a pixel unwritten, if huffman.c and libjpeg's own decoder
 * disagree, if a crop is not that part of the whole picture, or if a cut-off JPEG passes as whole.
 */
#define _GNU_SOURCE
#include "huffman.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <zlib.h>

/* The oracle: the JPEG guard once more, without huffman.c. */
#define batchbus_jpeg libjpeg_alone
#define shortcut_huffman(jpeg, request)
#include "jpeg.c"
#undef batchbus_jpeg

typedef int guard_function(struct request *request);
guard_function batchbus_jpeg, batchbus_png, batchbus_tiff, batchbus_webp;

enum {
  MAX_PIXELS = 1 << 16,
  MARGIN = 4,           /* These two are as in Jpeg.java. */
  MAX_BLOCK_WIDTH = 32,
  TRAILER_BYTES = 4096, /* huffman.c takes only files with that much after their header. */
  ROOM_BYTES = 4 * MAX_PIXELS * (1 + MAX_BLOCK_WIDTH),
  FENCE_BYTES = 1 << 20
};

static void require(int holds, const char *fault, const char *detail) {
  if (!holds) {
    fprintf(stderr, "fault: %s %s\n", fault, detail);
    abort();
  }
}

/* Returns memory that ends at a fence, since AddressSanitizer does not see the libraries' writes. */
static uint8_t *fenced(int number, size_t bytes) {
  static uint8_t *ends[3];
  if (ends[number] == NULL) {
    uint8_t *all = mmap(NULL, ROOM_BYTES + FENCE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(mprotect(all, ROOM_BYTES, PROT_READ | PROT_WRITE) == 0, "no memory", "");
    ends[number] = all + ROOM_BYTES;
  }
  return memset(ends[number] - bytes, 0x55 * number, bytes);
}

static uint32_t big_endian(const uint8_t *bytes, int count) {
  return count == 0 ? 0 : big_endian(bytes, count - 1) << 8 | bytes[count - 1];
}

static int sized(struct request *request, uint32_t width, uint32_t height) {
  request->image_width = request->width = width;
  request->image_height = request->height = height;
  return width > 0 && height > 0 && (uint64_t)width * height <= MAX_PIXELS;
}

static const uint8_t *pixel(const struct request *request, int x, int y) {
  return request->pixels + 4 * ((size_t)(y - request->top) * request->width + x - request->left);
}

static int agree(const struct request *a, const struct request *b, int left, int width) {
  for (int y = a->top; y < a->top + a->height; y++) {
    if (memcmp(pixel(a, left, y), pixel(b, left, y), 4 * (size_t)width) != 0) {
      return 0;
    }
  }
  return 1;
}

/* The two targets start with different bytes, so a pixel that is not written shows. */
static void decode_twice(guard_function *guard, struct request first) {
  struct request second = first;
  size_t bytes = 4 * (size_t)first.width * first.height;
  first.pixels = fenced(0, bytes);
  second.pixels = fenced(1, bytes);
  if (guard(&first)) {
    require(guard(&second) && agree(&first, &second, 0, first.width), "a pixel is not written", "");
  }
}

static int decode_jpeg(guard_function *guard, struct request *request, int target) {
  request->pixels = fenced(target, 4 * (size_t)(request->width + MAX_BLOCK_WIDTH) * request->height);
  return guard(request);
}

/* Returns whether huffman.c decodes it. It alone notices a bad code wherever that is. */
static int decode_both_ways(struct request *ours, int target) {
  struct request theirs = *ours;
  int ours_decodes = decode_jpeg(batchbus_jpeg, ours, target);
  /* The standard forbids this, and libjpeg's fast and slow loops give different pixels for it. */
  if (memmem(ours->file, ours->file_bytes, "\xff\xff\0", 3) != NULL) {
    return 0;
  }
  int theirs_decodes = decode_jpeg(libjpeg_alone, &theirs, 2);
  if (ours_decodes) {
    require(theirs_decodes, "only libjpeg refuses it:", theirs.message);
    require(agree(ours, &theirs, ours->left, ours->width), "libjpeg has other pixels", "");
  } else {
    require(!theirs_decodes || strstr(ours->message, "bad Huffman code"), "only huffman.c refuses it:",
            ours->message);
  }
  return ours_decodes;
}

static int draw(uint64_t *state, int bound) {
  *state = *state * 6364136223846793005u + 1442695040888963407u;
  return (*state >> 33) % bound;
}

/* Without its end marker and maybe more, a file must be refused or have the same pixels. */
static void decode_cut(const struct request *whole, size_t bytes) {
  struct request cut = *whole;
  cut.file_bytes = bytes;
  cut.unended = 1;
  if (decode_jpeg(batchbus_jpeg, &cut, 0)) {
    require(agree(&cut, whole, 0, cut.width), "a cut goes unnoticed", "");
  }
}

static void fuzz_jpeg(struct request whole) {
  const uint8_t *at = whole.file, *end = at + whole.file_bytes - 9;
  while (at < end && (at[0] != 0xff || (at[1] & 0xf4) != 0xc0)) {
    at++;
  }
  if (!sized(&whole, big_endian(at + 7, 2), big_endian(at + 5, 2))) {
    return;
  }
  struct request crop = whole;
  uint64_t state = crc32(0, whole.file, whole.file_bytes);
  int left = draw(&state, whole.width), right = left + 1 + draw(&state, whole.width - left);
  crop.left = left > MARGIN ? left - MARGIN : 0;
  crop.width = (right + MARGIN < whole.width ? right + MARGIN : whole.width) - crop.left;
  crop.top = draw(&state, whole.height);
  crop.height = 1 + draw(&state, whole.height - crop.top);
  int crop_decodes = decode_both_ways(&crop, 0);
  if (decode_both_ways(&whole, 1)) {
    require(crop_decodes, "only the crop is refused:", crop.message);
    require(agree(&crop, &whole, left, right - left), "the crop differs from the whole", "");
    size_t bytes = whole.file_bytes - TRAILER_BYTES;
    decode_cut(&whole, bytes - draw(&state, state >> 63 ? 8 : bytes));
  }
}

/* Otherwise nearly every change would end at a checksum. */
static void mend_png_checksums(uint8_t *file, size_t bytes) {
  for (size_t at = 8, length; at + 12 <= bytes; at += 12 + length) {
    length = big_endian(file + at, 4);
    if (at + 12 + length <= bytes) {
      uint32_t sum = __builtin_bswap32(crc32(0, file + at + 4, 4 + length));
      memcpy(file + at + 8 + length, &sum, sizeof sum);
    }
  }
}

static void fuzz_described(guard_function *guard, struct request request) {
  if (guard(&request) && sized(&request, request.image_width, request.image_height)) {
    request.message[0] = '\0';
    decode_twice(guard, request);
  }
}

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t bytes) {
  if (bytes < 24) {
    return 0;
  }
  size_t file_bytes = bytes + (input[0] == 0xff ? TRAILER_BYTES : 0);
  uint8_t *file = memcpy(calloc(file_bytes, 1), input, bytes);
  struct request request = {.file = file, .file_bytes = file_bytes};
  if (file[0] == 0xff) {
    memcpy(file + bytes, "\xff\xd9", 2);
    fuzz_jpeg(request);
  } else if (file[0] == 0x89) {
    mend_png_checksums(file, bytes);
    if (sized(&request, big_endian(file + 16, 4), big_endian(file + 20, 4))) {
      decode_twice(batchbus_png, request);
    }
  } else {
    fuzz_described(file[0] == 'R' ? batchbus_webp : batchbus_tiff, request);
  }
  free(file);
  return 0;
}
