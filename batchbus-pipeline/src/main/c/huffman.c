/*
 * Huffman codes are most of the cost of a JPEG, and libjpeg must read all that come before a crop.
 * This decoder gives the same coefficients, sooner:
 *  - The scan is first copied without its escape bytes, so the loop over a block's symbols has only
 *    one branch that is hard to predict: its end.
 *  - One look-up mostly gives two symbols.
 *  - The first call for a file goes through all of it, and leaves a seek index. Later calls start
 *    each row of the crop from the nearest point before it.
 * The points are evenly spaced over the units (MCUs). Each holds the position in bits, and then 11
 * bits for each component's last DC value. Damage is raised as the warning that libjpeg would give,
 * and the guard does not return from it.
 */
#include "huffman.h"

#include <string.h>

#include <jerror.h>

#include "planes.h"

enum {
  LOOKUP_BITS = 10,
  MAX_CODE_BITS = 16,
  LAST = DCTSIZE2 - 1,
  TO_THE_END = DCTSIZE2,
  COMPONENTS = 3,
  DC_BITS = 11,
  MAX_BLOCKS = 6,            /* In a unit. */
  BATCH = 8,                 /* The units that are read before any is transformed. */
  SLACK_BYTES = 512,         /* More than one block can read: 64 symbols of 31 bits, and a refill. */
  MIN_DATA_BYTES = 4 << 10,  /* Under this, building the tables costs more than they save. */
  MAX_DATA_BYTES = 64 << 20, /* libjpeg by itself needs no copy of the data. */
};

/* The struct in jpegint.h, a header that libjpeg does not install. */
struct jpeg_inverse_dct {
  void (*start_pass)(j_decompress_ptr jpeg);
  void (*inverse_DCT[MAX_COMPONENTS])(j_decompress_ptr jpeg, jpeg_component_info *component,
                                      JCOEFPTR block, JSAMPARRAY rows, JDIMENSION column);
};

/* Where in a block each coefficient of the zigzag order lies. */
extern const int jpeg_natural_order[];

/*
 * What some bits start with: a first symbol with its value, and the code of a second, whose value
 * follows. A symbol that stands alone is the second, after a zero that takes no bits.
 */
struct pair {
  uint8_t bits; /* Of all that; 0 if a code is longer than the look-up. */
  uint8_t first_step, second_step; /* How far they move on in their block. */
  uint8_t spare_bits;              /* Those of the second, if there is a true first. */
  int16_t first_value;
  uint16_t second_mask; /* For the bits of its value. */
};

struct table {
  struct pair lookup[1 << LOOKUP_BITS];
  const uint8_t *values;
  int32_t end_of_length[MAX_CODE_BITS + 1], offset_of_length[MAX_CODE_BITS + 1];
};

struct decoder {
  struct table dc[NUM_HUFF_TBLS], ac[NUM_HUFF_TBLS];
  uint8_t places[4 * DCTSIZE2];
  uint8_t *plain;
  uint32_t *interval_starts; /* In bits. The last one is where the data ends. */
  unsigned intervals, interval_units;
  size_t bit_at, end_bit;
  unsigned unit, next_restart, last_dc[COMPONENTS];
  const struct table *dc_of[MAX_BLOCKS], *ac_of[MAX_BLOCKS];
};

#define INLINE __attribute__((always_inline)) static inline

INLINE int value_of(unsigned bits, unsigned mask) {
  bits &= mask;
  return bits - (mask & (int)(bits - (mask + 1) / 2) >> 31);
}

static struct pair alone(int symbol, int code_bits) {
  int value_bits = symbol & 15, step = value_bits > 0 || symbol == 0xf0 ? symbol >> 4 : TO_THE_END;
  return (struct pair){code_bits + value_bits, 1, step, 0, 0, (1 << value_bits) - 1};
}

/* libjpeg has checked the definition: at most 256 codes, and each fits its length. */
static void load(struct table *table, const JHUFF_TBL *definition) {
  table->values = definition->huffval;
  int code = 0, number = 0, filled = 0;
  for (int length = 1; length <= MAX_CODE_BITS; length++, code <<= 1) {
    table->offset_of_length[length] = number - code;
    for (int count = definition->bits[length]; count > 0; count--, code++, number++) {
      struct pair pair = alone(table->values[number], length);
      while (length <= LOOKUP_BITS && filled < (code + 1) << (LOOKUP_BITS - length)) {
        table->lookup[filled++] = pair;
      }
    }
    table->end_of_length[length] = code;
  }
  memset(table->lookup + filled, 0, sizeof table->lookup - filled * sizeof(struct pair));
}

static void pair_up(struct table *table) {
  struct pair singles[1 << LOOKUP_BITS];
  memcpy(singles, table->lookup, sizeof singles);
  for (unsigned index = 0; index < 1 << LOOKUP_BITS; index++) {
    struct pair first = singles[index];
    if (first.bits == 0 || first.bits >= LOOKUP_BITS || first.second_step == TO_THE_END) {
      continue;
    }
    struct pair second = singles[(index << first.bits) & ((1 << LOOKUP_BITS) - 1)];
    int value_bits = __builtin_ctz(second.second_mask + 1);
    if (second.bits != 0 && first.bits + second.bits - value_bits <= LOOKUP_BITS) {
      int value = value_of(index >> (LOOKUP_BITS - first.bits), first.second_mask);
      table->lookup[index] = (struct pair){first.bits + second.bits, 1 + first.second_step,
                                           1 + second.second_step, second.bits, value, second.second_mask};
    }
  }
}

__attribute__((noinline)) static const struct pair *long_code(j_decompress_ptr jpeg, const struct table *table,
                                                              uint64_t bits, struct pair *found) {
  int length = LOOKUP_BITS + 1;
  while ((int32_t)(bits >> (64 - length)) >= table->end_of_length[length]) {
    if (++length > MAX_CODE_BITS) {
      ERREXIT(jpeg, JWRN_HUFF_BAD_CODE);
    }
  }
  *found = alone(table->values[(int32_t)(bits >> (64 - length)) + table->offset_of_length[length]], length);
  return found;
}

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

static void enter_interval(j_decompress_ptr jpeg, struct decoder *decoder) {
  unsigned number = decoder->unit / decoder->interval_units;
  if (number >= decoder->intervals) {
    ERREXIT(jpeg, JWRN_HIT_MARKER);
  }
  if (decoder->unit % decoder->interval_units == 0) {
    decoder->bit_at = decoder->interval_starts[number];
    memset(decoder->last_dc, 0, sizeof decoder->last_dc);
  }
  decoder->end_bit = decoder->interval_starts[number + 1];
  decoder->next_restart = (number + 1) * decoder->interval_units;
  if (decoder->bit_at > decoder->end_bit) {
    ERREXIT(jpeg, JWRN_HIT_MARKER);
  }
}

INLINE uint64_t big_endian(const uint8_t *bytes) {
  uint64_t word;
  memcpy(&word, bytes, sizeof word);
  return __builtin_bswap64(word);
}

INLINE const struct pair *look_up(j_decompress_ptr jpeg, const struct table *table, uint64_t bits,
                                  struct pair *rare) {
  const struct pair *pair = &table->lookup[bits >> (64 - LOOKUP_BITS)];
  return __builtin_expect(pair->bits == 0, 0) ? long_code(jpeg, table, bits, rare) : pair;
}

/* Fills a block, or passes over one. It is compiled once for each. */
INLINE void read_block(j_decompress_ptr jpeg, struct decoder *decoder, int number, JCOEF *restrict block,
                       int is_wanted) {
  const struct table *ac = decoder->ac_of[number];
  /* The top bits are the next ones. `held` counts those that lie before `next`. */
  const uint8_t *next = decoder->plain + decoder->bit_at / 8 + 7;
  uint64_t bits = big_endian(next - 7) << decoder->bit_at % 8;
  unsigned held = 56 - decoder->bit_at % 8, at = 0;

  struct pair rare;
  const struct pair *pair = look_up(jpeg, decoder->dc_of[number], bits, &rare);
  unsigned taken = pair->bits;
  unsigned dc = decoder->last_dc[jpeg->MCU_membership[number]] += value_of(bits >> (64 - taken), pair->second_mask);
  if (is_wanted) {
    block[0] = (JCOEF)dc;
  }
  bits <<= taken;
  held -= taken;
  do {
    /* The look-up comes before the refill, so as not to wait for it. */
    pair = look_up(jpeg, ac, bits, &rare);
    taken = pair->bits;
    bits |= big_endian(next) >> held;
    next += (63 - held) / 8;
    held = (held | 56) - taken;
    at += pair->first_step;
    if (is_wanted) {
      block[decoder->places[at]] = pair->first_value;
    }
    at += pair->second_step;
    if (is_wanted) {
      block[decoder->places[at]] = value_of(bits >> (64 - taken), pair->second_mask);
    }
    bits <<= taken;
  } while (at < LAST);
  /* If the first symbol has ended the block, the second was none. */
  unsigned spare = pair->spare_bits & -(at - pair->second_step >= LAST);
  if (is_wanted) {
    block[LAST] ^= (block[LAST] ^ pair->first_value) & -(spare != 0);
  }
  decoder->bit_at = 8 * (size_t)(next - decoder->plain) - held - spare;
  if (decoder->bit_at > decoder->end_bit) {
    ERREXIT(jpeg, JWRN_HIT_MARKER);
  }
}

/* Reads on to that unit. Without blocks to fill, it passes over the units. */
INLINE void read_units_here(j_decompress_ptr jpeg, struct decoder *decoder, unsigned end, JBLOCK *blocks) {
  for (; decoder->unit < end; decoder->unit++) {
    if (decoder->unit == decoder->next_restart) {
      enter_interval(jpeg, decoder);
    }
    for (int i = 0; i < jpeg->blocks_in_MCU; i++) {
      if (blocks == NULL) {
        read_block(jpeg, decoder, i, NULL, 0);
      } else {
        read_block(jpeg, decoder, i, *blocks++, 1);
      }
    }
  }
}

/* Processors since 2013 have cheaper shifts. */
#ifdef __x86_64__
__attribute__((target_clones("arch=x86-64-v3", "default")))
#endif
static void read_units(j_decompress_ptr jpeg, struct decoder *decoder, unsigned end, JBLOCK *blocks) {
  read_units_here(jpeg, decoder, end, blocks);
}

struct index {
  uint64_t *points;
  unsigned spacing; /* Point i lies before unit (i + 1) * spacing. */
  int is_known, fits;
};

static void save_point(const struct decoder *decoder, struct index *index) {
  uint64_t point = decoder->bit_at;
  for (int i = 0; i < COMPONENTS; i++) {
    unsigned dc = decoder->last_dc[i] + (1 << (DC_BITS - 1));
    index->fits &= dc < 1 << DC_BITS;
    point = point << DC_BITS | dc;
  }
  index->points[decoder->unit / index->spacing - 1] = point;
}

static void jump_before(j_decompress_ptr jpeg, struct decoder *decoder, const struct index *index, unsigned unit) {
  unsigned number = unit / index->spacing;
  if (number * index->spacing > decoder->unit) {
    uint64_t point = index->points[number - 1];
    for (int i = COMPONENTS - 1; i >= 0; i--, point >>= DC_BITS) {
      decoder->last_dc[i] = (point & ((1 << DC_BITS) - 1)) - (1 << (DC_BITS - 1));
    }
    decoder->bit_at = point;
    decoder->unit = number * index->spacing;
    enter_interval(jpeg, decoder);
  }
}

/* As read_units, and it uses the index or else fills it. */
static void advance(j_decompress_ptr jpeg, struct decoder *decoder, struct index *index, unsigned end,
                    JBLOCK *blocks) {
  if (index->is_known && blocks == NULL) {
    jump_before(jpeg, decoder, index, end);
  }
  while (decoder->unit < end) {
    unsigned start = decoder->unit, point = (start / index->spacing + 1) * index->spacing;
    if (!index->is_known && start > 0 && start % index->spacing == 0) {
      save_point(decoder, index);
    }
    read_units(jpeg, decoder, index->is_known || end < point ? end : point, blocks);
    blocks = blocks == NULL ? NULL : blocks + (decoder->unit - start) * jpeg->blocks_in_MCU;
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
  for (size_t at = 0; at < sizeof decoder->places; at++) {
    decoder->places[at] = at < LAST ? jpeg_natural_order[at] : LAST;
  }
  decoder->interval_units = jpeg->restart_interval > 0 ? jpeg->restart_interval : units;
  unsigned intervals = (units - 1) / decoder->interval_units + 1;
  intervals = intervals < jpeg->src->bytes_in_buffer ? intervals : jpeg->src->bytes_in_buffer;
  decoder->interval_starts = jpeg->mem->alloc_large(common, JPOOL_IMAGE, (intervals + 1) * sizeof(uint32_t));
  decoder->plain = jpeg->mem->alloc_large(common, JPOOL_IMAGE, jpeg->src->bytes_in_buffer + SLACK_BYTES);
  decoder->unit = decoder->next_restart = 0;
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
  struct index index = {request->points, (units - 1) / (request->point_count + 1) + 1, request->has_points, 1};
  int is_alone = jpeg->comps_in_scan == 1; /* Then a unit is one block. */
  int unit_width = DCTSIZE * (is_alone ? 1 : request->across);
  int unit_height = DCTSIZE * (is_alone ? 1 : request->down);
  int margin_x = unit_width > DCTSIZE ? 2 : 0, margin_y = unit_height > DCTSIZE ? 2 : 0;
  int first_column = request->left > margin_x ? (request->left - margin_x) / unit_width : 0;
  int first_row = request->top > margin_y ? (request->top - margin_y) / unit_height : 0;
  int end_column = (request->left + request->width + margin_x - 1) / unit_width + 1;
  int end_row = (request->top + request->height + margin_y - 1) / unit_height + 1;
  end_column = end_column < (int)jpeg->MCUs_per_row ? end_column : (int)jpeg->MCUs_per_row;
  _Alignas(64) JBLOCK blocks[BATCH * MAX_BLOCKS];
  for (int row = first_row; row < end_row && row < (int)jpeg->MCU_rows_in_scan; row++) {
    advance(jpeg, decoder, &index, row * jpeg->MCUs_per_row + first_column, NULL);
    for (int column = first_column; column < end_column; column += BATCH) {
      int count = end_column - column < BATCH ? end_column - column : BATCH;
      memset(blocks, 0, count * jpeg->blocks_in_MCU * sizeof *blocks);
      advance(jpeg, decoder, &index, decoder->unit + count, blocks);
      transform(jpeg, request, blocks, row, column, count);
    }
  }
  if (!index.is_known) {
    advance(jpeg, decoder, &index, units, NULL);
  }
  request->has_points = index.fits;
  return 1;
}
