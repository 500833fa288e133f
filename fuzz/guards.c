/*
 * The fuzz target for the C in batchbus-pipeline/src/main/c. An input is an image file. It fails if
 * a guard leaves its memory or leaves a pixel unwritten, if the planes and libjpeg's own pixels
 * disagree, if a crop is not that part of the whole picture, or if a cut-off JPEG passes as whole.
 */
#define _GNU_SOURCE
#include "request.h"
#include "resample.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <zlib.h>

typedef int guard_function(struct request *request);
guard_function batchbus_jpeg, batchbus_jpeg_planes, batchbus_planes, batchbus_png, batchbus_tiff, batchbus_webp;

enum {
  MAX_PIXELS = 1 << 16,
  TRAILER_BYTES = 4096, /* huffman.c takes only files with that much after their header. */
  ROOM_BYTES = 64 * MAX_PIXELS,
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
  static uint8_t *ends[5];
  if (ends[number] == NULL) {
    uint8_t *all = mmap(NULL, ROOM_BYTES + FENCE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(mprotect(all, ROOM_BYTES, PROT_READ | PROT_WRITE) == 0, "no memory", "");
    ends[number] = all + ROOM_BYTES;
  }
  return memset(ends[number] - bytes, 0x33 * number, bytes);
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

/* Compares those bytes of each pixel of `a` with the same pixel of `b`. */
static int agree(const struct request *a, const struct request *b, int bytes) {
  for (int y = a->top; y < a->top + a->height; y++) {
    for (int x = a->left; x < a->left + a->width; x++) {
      if (memcmp(pixel(a, x, y), pixel(b, x, y), bytes) != 0) {
        return 0;
      }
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
    require(guard(&second) && agree(&first, &second, 4), "a pixel is not written", "");
  }
}

static int draw(uint64_t *state, int bound) {
  *state = *state * 6364136223846793005u + 1442695040888963407u;
  return (*state >> 33) % bound;
}

/* Returns a part of a picture that is reduced by a factor, in its reduced pixels. */
static struct request any_part(struct request whole, int factor, uint64_t *state) {
  int width = whole.image_width / factor, height = whole.image_height / factor;
  whole.reduction = factor;
  whole.max_lanes = 4 << draw(state, 3);
  whole.left = draw(state, width);
  whole.top = draw(state, height);
  whole.width = 1 + draw(state, width - whole.left);
  whole.height = 1 + draw(state, height - whole.top);
  return whole;
}

/* Goes the way of Picture.java and Planes.java, with memory of exactly the size that they take. */
static int decode_by_planes(struct request *part, int target) {
  struct request full = *part;
  int factor = part->reduction, end = (part->top + part->height) * factor + 2;
  full.left *= factor, full.top *= factor, full.width *= factor, full.height *= factor;
  full.planes_top = (full.top > 2 ? full.top - 2 : 0) / 16 * 16;
  full.planes_rows = ((end < full.image_height ? end : full.image_height) + 15) / 16 * 16 - full.planes_top;
  size_t luma = (full.image_width + 15) / 16 * 16 * (size_t)full.planes_rows;
  full.planes = fenced(3 + target, luma + (full.across == 0 ? 0 : 2 * luma / (full.across * full.down)));
  int decodes = batchbus_jpeg_planes(&full);
  full.left = part->left, full.top = part->top, full.width = part->width, full.height = part->height;
  *part = full;
  part->pixels = fenced(target, 4 * (size_t)part->width * part->height);
  return decodes && batchbus_planes(part);
}

/* Without its end marker and maybe more, a file must be refused or have the same pixels. */
static void decode_cut(const struct request *whole, size_t bytes) {
  struct request cut = *whole;
  cut.file_bytes = bytes;
  cut.unended = 1;
  if (whole->has_planes ? decode_by_planes(&cut, 0) : (cut.pixels = fenced(0, 4 * MAX_PIXELS), batchbus_jpeg(&cut))) {
    require(agree(&cut, whole, 3), "a cut goes unnoticed", "");
  }
}

/* The first crop makes the index, and the others use it. A false one must do no harm to memory. */
static void decode_crops(struct request whole, int is_good, uint64_t *state) {
  whole.point_count = draw(state, 64);
  whole.points = malloc(whole.point_count * sizeof *whole.points);
  whole.has_points = 0;
  struct request rest = whole;
  for (int i = 0; i < 2; i++) {
    struct request crop = any_part(rest, 1, state);
    require(decode_by_planes(&crop, 0) == is_good, "the crop changes whether it is bad:", crop.message);
    require(!is_good || agree(&crop, &whole, 3), "the crop differs from the whole", "");
    rest.has_points = is_good && crop.has_points;
  }
  int factor = 2 << draw(state, 3);
  if (is_good && whole.width >= factor && whole.height >= factor) {
    struct request first = any_part(rest, factor, state), second = first;
    second.max_lanes = 4;
    require(decode_by_planes(&first, 0) && decode_by_planes(&second, 1) && agree(&first, &second, 3),
            "a reduced pixel depends on unwritten samples or on the width of vector", "");
  }
  for (size_t i = 0; i < whole.point_count; i++) {
    whole.points[i] = *state >> draw(state, 24);
  }
  struct request misled = any_part(rest, 1, state);
  decode_by_planes(&misled, 0);
  free(whole.points);
}

static void fuzz_jpeg(struct request theirs) {
  const uint8_t *at = theirs.file, *end = at + theirs.file_bytes - 9;
  while (at < end && (at[0] != 0xff || (at[1] & 0xf4) != 0xc0)) {
    at++;
  }
  if (!sized(&theirs, big_endian(at + 7, 2), big_endian(at + 5, 2)) || !batchbus_jpeg_planes(&theirs)) {
    return;
  }
  uint64_t state = crc32(0, theirs.file, theirs.file_bytes);
  theirs.reduction = 1;
  struct request ours = theirs;
  theirs.pixels = fenced(2, 4 * (size_t)theirs.width * theirs.height);
  int theirs_decodes = batchbus_jpeg(&theirs);
  /* The standard forbids this, and libjpeg's fast and slow loops give different pixels for it. */
  int is_defined = memmem(ours.file, ours.file_bytes, "\xff\xff\0", 3) == NULL;
  if (ours.has_planes) {
    int ours_decodes = decode_by_planes(&ours, 1);
    if (ours_decodes && is_defined) {
      require(theirs_decodes, "only libjpeg refuses it:", theirs.message);
      require(agree(&ours, &theirs, 3), "libjpeg has other pixels", "");
    } else if (is_defined) { /* huffman.c alone notices a bad code wherever that is. */
      require(!theirs_decodes || strstr(ours.message, "bad Huffman code"), "only huffman.c refuses it:",
              ours.message);
    }
    decode_crops(ours, ours_decodes, &state);
  }
  if (theirs_decodes && is_defined) {
    size_t bytes = theirs.file_bytes - TRAILER_BYTES;
    decode_cut(&theirs, bytes - draw(&state, state >> 63 ? 8 : bytes));
  }
}

static void *noise(size_t bytes, uint64_t *state) {
  uint8_t *memory = malloc(bytes);
  for (size_t i = 0; i < bytes; i++) {
    memory[i] = draw(state, 256);
  }
  return memory;
}

static float *any_weights(int count, uint64_t *state) {
  float *weights = malloc(count * sizeof *weights);
  for (int i = 0; i < count; i++) {
    weights[i] = (draw(state, 100) - 20) / 99.f;
  }
  return weights;
}

/* Any taps within the source must give the same bits at each width of vector. */
static void fuzz_resampling(uint64_t state) {
  enum { MAX_SIDE = 48, MAX_TAPS = 5 };
  int32_t down_first[MAX_SIDE], down_count[MAX_SIDE], across_first[MAX_SIDE];
  struct resampling job = {.down_first = down_first, .down_count = down_count, .across_first = across_first,
                           .scale = {1, 2, 3}, .bias = {4, 5, 6}};
  job.source_width = MAX_TAPS + draw(&state, 3 * MAX_SIDE);
  job.row_bytes = 4 * job.source_width;
  job.width = job.row_floats = 1 + draw(&state, MAX_SIDE);
  job.height = job.end_row = 1 + draw(&state, 3);
  job.capacity = (job.width + 15) / 16 * 16;
  job.channel_floats = job.width * job.height;
  job.across_taps = draw(&state, MAX_TAPS + 1);
  for (int i = 0, stride = draw(&state, 7) - 3; i < MAX_SIDE; i++) {
    down_count[i] = draw(&state, MAX_TAPS + 1);
    down_first[i] = draw(&state, MAX_TAPS + 1 - down_count[i]);
    across_first[i] = (stride == 0 ? draw(&state, 999) : 999 + i * stride) % (job.source_width + 1 - MAX_TAPS);
  }
  size_t output_bytes = 3 * job.channel_floats * sizeof(float);
  void *all[] = {noise(MAX_TAPS * job.row_bytes + 256, &state), any_weights(MAX_TAPS * job.height, &state),
                 any_weights(job.across_taps * job.capacity, &state),
                 calloc(job.source_width + job.across_taps + 3 * 16, 4), malloc(output_bytes), malloc(output_bytes)};
  job.pixels = all[0], job.down_weights = all[1], job.across_weights = all[2], job.line = all[3];
  for (job.max_lanes = 4; job.max_lanes <= 16; job.max_lanes *= 2) {
    job.output = memset(all[4 + (job.max_lanes > 4)], job.max_lanes, output_bytes);
    batchbus_resample(&job);
    require(memcmp(all[4], job.output, output_bytes) == 0, "the widths differ", "");
  }
  for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
    free(all[i]);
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
  fuzz_resampling(crc32(0, input, bytes));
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
