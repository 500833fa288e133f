/*
 * Huffman codes are most of the cost of a JPEG, and libjpeg must read all that come before a crop.
 * This decoder gives the same coefficients, sooner:
 *  - The scan is first copied without its escape bytes, so the loop over a block's symbols has only
 *    one branch that is hard to predict: its end.
 *  - The first call for a file goes through all of it, and leaves a seek index. Later calls start
 *    each row of the crop from the nearest point before it, and read two rows at once, since each
 *    look-up must wait for the one before.
 * The points are evenly spaced over the units (MCUs). Each holds the position in bits, and then 11
 * bits for each component's last DC value. Damage is raised as the warning that libjpeg would give,
 * and the guard does not return from it.
 */
#include "huffman.h"

#include <string.h>

#include <jerror.h>

#include "huffman_tables.h"
#include "planes.h"

enum {
  COMPONENTS = 3,
  DC_BITS = 11,
  MAX_BLOCKS = 6,            /* In a unit. */
  BATCH = 8,                 /* The units that are read before any is transformed. */
  BATCH_BLOCKS = BATCH * MAX_BLOCKS,
  SLACK_BYTES = 2 << 10,     /* More than a unit can read, whose blocks have 65 symbols of 31 bits. */
  MIN_DATA_BYTES = 4 << 10,  /* Under this, building the tables costs more than they save. */
  MAX_DATA_BYTES = 64 << 20, /* libjpeg by itself needs no copy of the data. */
};

/* The struct in jpegint.h, a header that libjpeg does not install. */
struct jpeg_inverse_dct {
  void (*start_pass)(j_decompress_ptr jpeg);
  void (*inverse_DCT[MAX_COMPONENTS])(j_decompress_ptr jpeg, jpeg_component_info *component,
                                      JCOEFPTR block, JSAMPARRAY rows, JDIMENSION column);
};

struct decoder {
  j_decompress_ptr jpeg;
  struct table dc[NUM_HUFF_TBLS], ac[NUM_HUFF_TBLS];
  const struct table *dc_of[MAX_BLOCKS], *ac_of[MAX_BLOCKS];
  uint8_t *plain;
  uint32_t *interval_starts; /* In bits. The last one is where the data ends. */
  unsigned intervals, interval_units;
  uint64_t *points;
  unsigned spacing; /* Point i lies before unit (i + 1) * spacing. */
  int has_points, points_fit;
};

/* A place between two units. */
struct cursor {
  size_t bit_at, end_bit;
  unsigned unit, next_restart, last_dc[COMPONENTS];
  int is_bad;
};

/* A place within a block. The top bits are the next ones. */
struct reader {
  uint64_t bits;
  size_t bit_at, at;
  const struct pair *pair;
};

/* Copies the scan without its escapes and restart markers, as far as those come in their order. */
static void unescape(j_decompress_ptr jpeg, struct decoder *decoder, unsigned most_intervals) {
  const uint8_t *from = jpeg->src->next_input_byte, *end = from + jpeg->src->bytes_in_buffer;
  uint8_t *to = decoder->plain;
  decoder->interval_starts[0] = 0;
  decoder->intervals = 1;
  for (const uint8_t *escape; (escape = memchr(from, 0xff, end - from)) != NULL; from++) {
    memcpy(to, from, escape - from);
    to += escape - from;
    for (from = escape; from < end && *from == 0xff;) {
      from++;
    }
    if (from < end && *from == 0) {
      *to++ = 0xff;
    } else if (from < end && decoder->intervals < most_intervals &&
               *from == JPEG_RST0 + (decoder->intervals - 1) % 8) {
      decoder->interval_starts[decoder->intervals++] = 8 * (to - decoder->plain);
    } else {
      break;
    }
  }
  memset(to, 0, SLACK_BYTES);
  decoder->interval_starts[decoder->intervals] = 8 * (to - decoder->plain);
}

static void enter_interval(const struct decoder *decoder, struct cursor *cursor) {
  unsigned number = cursor->unit / decoder->interval_units;
  if (number >= decoder->intervals) {
    ERREXIT(decoder->jpeg, JWRN_HIT_MARKER);
  }
  if (cursor->unit % decoder->interval_units == 0) {
    cursor->bit_at = decoder->interval_starts[number];
    memset(cursor->last_dc, 0, sizeof cursor->last_dc);
  }
  cursor->end_bit = decoder->interval_starts[number + 1];
  cursor->next_restart = (number + 1) * decoder->interval_units;
  if (cursor->bit_at > cursor->end_bit) {
    ERREXIT(decoder->jpeg, JWRN_HIT_MARKER);
  }
}

/* Returns at least 57 bits from that position on, at the top. */
INLINE uint64_t peek(const uint8_t *plain, size_t bit_at) {
  uint64_t word;
  memcpy(&word, plain + bit_at / 8, sizeof word);
  return __builtin_bswap64(word) << bit_at % 8;
}

/* These three fill a zeroed block, or pass over one that is not wanted. */
INLINE struct reader begin_block(const struct decoder *decoder, struct cursor *cursor, int number, JCOEF *block,
                                 int is_wanted) {
  uint64_t bits = peek(decoder->plain, cursor->bit_at);
  const struct pair *pair = look_up(decoder->dc_of[number], bits);
  cursor->is_bad |= pair == &BAD_CODE;
  unsigned *dc = &cursor->last_dc[decoder->jpeg->MCU_membership[number]];
  *dc += value_of(bits >> (64 - pair->bits), pair->second_mask);
  if (is_wanted) {
    block[0] = (JCOEF)*dc;
  }
  return (struct reader){bits << pair->bits, cursor->bit_at + pair->bits, 0, pair};
}

INLINE void read_pair(const uint8_t *plain, const struct table *ac, struct reader *reader, JCOEF *block,
                      int is_wanted) {
  /* The look-up takes the bits that are left over, so as not to wait for fresh ones. */
  const struct pair *pair = reader->pair = look_up(ac, reader->bits);
  uint64_t bits = peek(plain, reader->bit_at);
  size_t taken = pair->bits, first = reader->at + pair->first_step;
  reader->bit_at += taken;
  reader->bits = bits << taken;
  reader->at = first + pair->second_step;
  if (is_wanted) {
    block[PLACES[first]] = pair->first_value;
    block[PLACES[reader->at]] = value_of(bits >> (-taken & 63), pair->second_mask);
  }
}

INLINE void end_block(const uint8_t *plain, const struct table *ac, struct cursor *cursor, struct reader reader,
                      JCOEF *block, int is_wanted) {
  while (reader.at < LAST) {
    read_pair(plain, ac, &reader, block, is_wanted);
  }
  cursor->is_bad |= reader.pair == &BAD_CODE;
  /* If the first symbol has ended the block, the second was none. */
  unsigned spare = reader.pair->spare_bits & -(reader.at - reader.pair->second_step >= LAST);
  cursor->bit_at = reader.bit_at - spare;
  if (is_wanted) {
    block[LAST] ^= (block[LAST] ^ reader.pair->first_value) & -(spare != 0);
  }
}

/* Reads that many units with one cursor or two. It is compiled once for each way to call it. */
INLINE void read_units_with(const struct decoder *decoder, struct cursor *cursors, int are_two, unsigned count,
                            JBLOCK *blocks, int is_wanted) {
  const uint8_t *plain = decoder->plain;
  for (; count > 0; count--) {
    for (int i = 0; i <= are_two; i++) {
      if (cursors[i].unit == cursors[i].next_restart) {
        enter_interval(decoder, &cursors[i]);
      }
      cursors[i].unit++;
    }
    for (int number = 0; number < decoder->jpeg->blocks_in_MCU; number++, blocks += is_wanted) {
      const struct table *ac = decoder->ac_of[number];
      JCOEF *block = *blocks;
      struct reader first = begin_block(decoder, &cursors[0], number, block, is_wanted);
      if (are_two) {
        struct reader second = begin_block(decoder, &cursors[1], number, blocks[BATCH_BLOCKS], 1);
        do {
          read_pair(plain, ac, &first, block, 1);
          read_pair(plain, ac, &second, blocks[BATCH_BLOCKS], 1);
        } while ((first.at > second.at ? first.at : second.at) < LAST);
        end_block(plain, ac, &cursors[1], second, blocks[BATCH_BLOCKS], 1);
      }
      end_block(plain, ac, &cursors[0], first, block, is_wanted);
    }
    for (int i = 0; i <= are_two; i++) {
      if (cursors[i].bit_at > cursors[i].end_bit || cursors[i].is_bad) {
        ERREXIT(decoder->jpeg, cursors[i].bit_at > cursors[i].end_bit ? JWRN_HIT_MARKER : JWRN_HUFF_BAD_CODE);
      }
    }
  }
}

/* Reads the units of that many rows, at most two. With none, it passes over those of one. */
#ifdef __x86_64__
__attribute__((target_clones("bmi2", "default"))) /* It has cheaper shifts. */
#endif
static void read_units(const struct decoder *decoder, struct cursor *cursors, int rows, unsigned count,
                       JBLOCK *blocks) {
  if (rows == 0) {
    read_units_with(decoder, cursors, 0, count, blocks, 0);
  } else if (rows == 1) {
    read_units_with(decoder, cursors, 0, count, blocks, 1);
  } else {
    read_units_with(decoder, cursors, 1, count, blocks, 1);
  }
}

static void save_point(struct decoder *decoder, const struct cursor *cursor) {
  uint64_t point = cursor->bit_at;
  for (int i = 0; i < COMPONENTS; i++) {
    unsigned dc = cursor->last_dc[i] + (1 << (DC_BITS - 1));
    decoder->points_fit &= dc < 1 << DC_BITS;
    point = point << DC_BITS | dc;
  }
  decoder->points[cursor->unit / decoder->spacing - 1] = point;
}

static void jump_before(const struct decoder *decoder, struct cursor *cursor, unsigned unit) {
  unsigned number = unit / decoder->spacing;
  if (number * decoder->spacing > cursor->unit) {
    uint64_t point = decoder->points[number - 1];
    for (int i = COMPONENTS - 1; i >= 0; i--, point >>= DC_BITS) {
      cursor->last_dc[i] = (point & ((1 << DC_BITS) - 1)) - (1 << (DC_BITS - 1));
    }
    cursor->bit_at = point;
    cursor->unit = number * decoder->spacing;
    enter_interval(decoder, cursor);
  }
}

/* As read_units, up to that unit. It uses the index, or else fills it. */
static void advance(struct decoder *decoder, struct cursor *cursor, int rows, unsigned end, JBLOCK *blocks) {
  if (decoder->has_points && rows == 0) {
    jump_before(decoder, cursor, end);
  }
  while (cursor->unit < end) {
    unsigned start = cursor->unit, point = (start / decoder->spacing + 1) * decoder->spacing;
    if (!decoder->has_points && start > 0 && start % decoder->spacing == 0) {
      save_point(decoder, cursor);
    }
    read_units(decoder, cursor, rows, (decoder->has_points || end < point ? end : point) - start, blocks);
    blocks += rows == 0 ? 0 : (cursor->unit - start) * decoder->jpeg->blocks_in_MCU;
  }
}

static struct decoder *new_decoder(j_decompress_ptr jpeg, unsigned units) {
  j_common_ptr common = (j_common_ptr)jpeg;
  struct decoder *decoder = jpeg->mem->alloc_large(common, JPOOL_IMAGE, sizeof *decoder);
  for (int i = 0, loaded_dc = 0, loaded_ac = 0; i < jpeg->blocks_in_MCU; i++) {
    const jpeg_component_info *component = jpeg->cur_comp_info[jpeg->MCU_membership[i]];
    int dc = component->dc_tbl_no, ac = component->ac_tbl_no;
    if (!(loaded_dc & 1 << dc)) {
      load(&decoder->dc[dc], jpeg->dc_huff_tbl_ptrs[dc]);
    }
    if (!(loaded_ac & 1 << ac)) {
      load(&decoder->ac[ac], jpeg->ac_huff_tbl_ptrs[ac]);
      pair_up(&decoder->ac[ac]);
    }
    loaded_dc |= 1 << dc;
    loaded_ac |= 1 << ac;
    decoder->dc_of[i] = &decoder->dc[dc];
    decoder->ac_of[i] = &decoder->ac[ac];
  }
  decoder->interval_units = jpeg->restart_interval > 0 ? jpeg->restart_interval : units;
  unsigned intervals = (units - 1) / decoder->interval_units + 1;
  intervals = intervals < jpeg->src->bytes_in_buffer ? intervals : jpeg->src->bytes_in_buffer;
  decoder->interval_starts = jpeg->mem->alloc_large(common, JPOOL_IMAGE, (intervals + 1) * sizeof(uint32_t));
  decoder->plain = jpeg->mem->alloc_large(common, JPOOL_IMAGE, jpeg->src->bytes_in_buffer + SLACK_BYTES);
  decoder->jpeg = jpeg;
  unescape(jpeg, decoder, intervals);
  return decoder;
}

/* Has libjpeg turn the blocks of some units of a row into samples. */
static void transform(j_decompress_ptr jpeg, const struct request *request, JBLOCK *blocks, int row,
                      int first_column, int count) {
  for (int i = 0; i < jpeg->comps_in_scan; i++) {
    jpeg_component_info *component = jpeg->cur_comp_info[i];
    int index = component->component_index, across = component->MCU_width;
    struct plane plane = plane_of(request, index);
    for (int down = 0; down < component->MCU_height; down++, blocks += across) {
      JSAMPROW rows[DCTSIZE];
      for (int y = 0; y < DCTSIZE; y++) {
        rows[y] = row_of(plane, (row * component->MCU_height + down) * DCTSIZE + y);
        prefetch(rows[y] + (first_column + count) * across * DCTSIZE, BATCH * across * DCTSIZE);
      }
      for (int unit = 0; unit < count; unit++) {
        for (int x = 0; x < across; x++) {
          jpeg->idct->inverse_DCT[index](jpeg, component, blocks[unit * jpeg->blocks_in_MCU + x], rows,
                                         ((first_column + unit) * across + x) * DCTSIZE);
        }
      }
    }
  }
}

int read_ordinary_scan(j_decompress_ptr jpeg, struct request *request) {
  size_t data_bytes = jpeg->src->bytes_in_buffer;
  if (jpeg_has_multiple_scans(jpeg) || jpeg->arith_code || data_bytes < MIN_DATA_BYTES ||
      data_bytes > MAX_DATA_BYTES) {
    return 0;
  }
  unsigned units = jpeg->MCUs_per_row * jpeg->MCU_rows_in_scan;
  struct decoder *decoder = new_decoder(jpeg, units);
  decoder->points = request->points;
  decoder->spacing = (units - 1) / (request->point_count + 1) + 1;
  decoder->has_points = request->has_points;
  decoder->points_fit = 1;
  int is_alone = jpeg->comps_in_scan == 1; /* Then a unit is one block. */
  int unit_width = DCTSIZE * (is_alone ? 1 : request->across);
  int unit_height = DCTSIZE * (is_alone ? 1 : request->down);
  int margin_x = unit_width > DCTSIZE ? 2 : 0, margin_y = unit_height > DCTSIZE ? 2 : 0;
  int first_column = request->left > margin_x ? (request->left - margin_x) / unit_width : 0;
  int first_row = request->top > margin_y ? (request->top - margin_y) / unit_height : 0;
  int end_column = (request->left + request->width + margin_x - 1) / unit_width + 1;
  int end_row = (request->top + request->height + margin_y - 1) / unit_height + 1;
  end_column = end_column < (int)jpeg->MCUs_per_row ? end_column : (int)jpeg->MCUs_per_row;
  end_row = end_row < (int)jpeg->MCU_rows_in_scan ? end_row : (int)jpeg->MCU_rows_in_scan;
  _Alignas(64) JBLOCK blocks[2 * BATCH_BLOCKS];
  struct cursor cursors[2] = {0};
  for (int row = first_row, rows; row < end_row; row += rows) {
    rows = decoder->has_points && row + 1 < end_row ? 2 : 1;
    for (int i = 0; i < rows; i++) {
      cursors[i] = cursors[cursors[1].unit > cursors[0].unit]; /* The one that is further on. */
      advance(decoder, &cursors[i], 0, (row + i) * jpeg->MCUs_per_row + first_column, blocks);
    }
    for (int column = first_column; column < end_column; column += BATCH) {
      int count = end_column - column < BATCH ? end_column - column : BATCH;
      for (int i = 0; i < rows; i++) {
        memset(blocks + i * BATCH_BLOCKS, 0, count * jpeg->blocks_in_MCU * sizeof *blocks);
      }
      advance(decoder, cursors, rows, cursors[0].unit + count, blocks);
      for (int i = 0; i < rows; i++) {
        transform(jpeg, request, blocks + i * BATCH_BLOCKS, row + i, column, count);
      }
    }
  }
  if (!decoder->has_points) {
    advance(decoder, cursors, 0, units, blocks);
  }
  request->has_points = decoder->points_fit;
  return 1;
}
