/*
 * Huffman codes cannot be skipped, so they are most of the cost of any crop of a JPEG. This decoder
 * gives libjpeg-turbo the same coefficients as its own does, sooner, for two reasons:
 *  - An interval is first copied without its escape bytes, so the loop over a block's symbols has
 *    only one branch that is hard to predict: its end.
 *  - Blocks outside the crop are only measured, and mostly two symbols at a time.
 * Damage is raised as the warning that libjpeg would give, and the guard does not return from it.
 */
#include "huffman.h"

#include <string.h>

#include <jerror.h>

enum {
  LOOKUP_BITS = 10,
  MAX_CODE_BITS = 16,
  LAST = DCTSIZE2 - 1,
  TO_THE_END = DCTSIZE2,
  SLACK_BYTES = 512,         /* More than one block can read: 64 symbols of 31 bits, and a refill. */
  MIN_DATA_BYTES = 4 << 10,  /* Under this, building the tables costs more than they save. */
  MAX_DATA_BYTES = 64 << 20, /* libjpeg by itself needs no copy of the data. */
  CONTEXT_ROWS = 4           /* Chroma is smoothed with the rows around it. */
};

/* The start of the struct in jpegint.h, a header that libjpeg does not install. */
struct jpeg_entropy_decoder {
  void (*start_pass)(j_decompress_ptr jpeg);
  boolean (*decode_mcu)(j_decompress_ptr jpeg, JBLOCKROW *blocks);
};

/* Where in a block each coefficient of the zigzag order lies. */
extern const int jpeg_natural_order[];

/* What a code means. The value's bits follow the code's. */
struct symbol {
  uint8_t bits; /* Of both; 0 if the code is longer than the look-up. */
  uint8_t code_bits;
  uint8_t value_bits;
  uint8_t step; /* How far it moves on in its block. */
};

/* The one or two symbols whose codes lie within a look-up, for passing over them at once. */
struct leap {
  uint8_t bits;
  uint8_t step;
  uint8_t limit; /* The leap holds before this place in a block, which could end after one. */
  uint8_t unused; /* Makes the size a power of two. */
};

struct table {
  struct symbol lookup[1 << LOOKUP_BITS];
  struct leap leaps[1 << LOOKUP_BITS];
  const uint8_t *values;
  int32_t end_of_length[MAX_CODE_BITS + 1], offset_of_length[MAX_CODE_BITS + 1];
  int is_ac;
};

struct decoder {
  struct table dc[NUM_HUFF_TBLS], ac[NUM_HUFF_TBLS];
  uint8_t places[2 * DCTSIZE2];
  const uint8_t *data, *data_end;
  uint8_t *plain;
  size_t plain_bits, bit_at;
  unsigned intervals, units_until_restart, last_dc[MAX_COMPS_IN_SCAN];
  JDIMENSION column, row, first_column, end_column, first_row;
};

static struct symbol symbol_of(const struct table *table, int value, int code_bits) {
  int value_bits = value & 15;
  int step = !table->is_ac ? 0 : value_bits > 0 || value == 0xf0 ? (value >> 4) + 1 : TO_THE_END;
  return (struct symbol){code_bits + value_bits, code_bits, value_bits, step};
}

/* libjpeg has checked the definition: at most 256 codes, and each fits its length. */
static void load(struct table *table, const JHUFF_TBL *definition, int is_ac) {
  table->values = definition->huffval;
  table->is_ac = is_ac;
  int code = 0, number = 0, filled = 0;
  for (int length = 1; length <= MAX_CODE_BITS; length++, code <<= 1) {
    table->offset_of_length[length] = number - code;
    for (int count = definition->bits[length]; count > 0; count--, code++, number++) {
      struct symbol symbol = symbol_of(table, table->values[number], length);
      while (length <= LOOKUP_BITS && filled < (code + 1) << (LOOKUP_BITS - length)) {
        table->lookup[filled++] = symbol;
      }
    }
    table->end_of_length[length] = code;
  }
  memset(table->lookup + filled, 0, sizeof table->lookup - filled * sizeof(struct symbol));
}

static void load_leaps(struct table *table) {
  for (unsigned index = 0; index < 1 << LOOKUP_BITS; index++) {
    struct symbol first = table->lookup[index];
    struct symbol second = table->lookup[(index << first.bits) & ((1 << LOOKUP_BITS) - 1)];
    int both = (first.step != TO_THE_END) & (second.bits != 0) & (first.bits + second.code_bits <= LOOKUP_BITS);
    table->leaps[index] = (struct leap){first.bits + both * second.bits, first.step + both * second.step,
                                        first.bits == 0 ? 0 : LAST - both * first.step, 0};
  }
}

__attribute__((noinline)) static struct symbol long_symbol(const struct table *table, uint64_t bits) {
  for (int length = LOOKUP_BITS + 1; length <= MAX_CODE_BITS; length++) {
    int32_t code = bits >> (64 - length);
    if (code < table->end_of_length[length]) {
      return symbol_of(table, table->values[code + table->offset_of_length[length]], length);
    }
  }
  return (struct symbol){0};
}

/* Copies the data up to the next marker without its escapes, and stops at the marker's code. */
static void next_interval(j_decompress_ptr jpeg, struct decoder *decoder) {
  const uint8_t *from = decoder->data, *end = decoder->data_end;
  if (decoder->intervals > 0 && (from == end || *from++ != JPEG_RST0 + (decoder->intervals - 1) % 8)) {
    ERREXIT(jpeg, JWRN_HIT_MARKER);
  }
  uint8_t *to = decoder->plain;
  for (const uint8_t *escape; (escape = memchr(from, 0xff, end - from)) != NULL; from++) {
    memcpy(to, from, escape - from);
    to += escape - from;
    for (from = escape; from < end && *from == 0xff;) {
      from++;
    }
    if (from == end || *from != 0) {
      break;
    }
    *to++ = 0xff;
  }
  memset(to, 0, SLACK_BYTES);
  decoder->data = from;
  decoder->plain_bits = 8 * (size_t)(to - decoder->plain);
  decoder->bit_at = 0;
  decoder->intervals++;
  decoder->units_until_restart = jpeg->restart_interval; /* 0 wraps round, and so means never. */
  memset(decoder->last_dc, 0, sizeof decoder->last_dc);
}

static inline uint64_t big_endian(const uint8_t *bytes) {
  uint64_t word;
  memcpy(&word, bytes, sizeof word);
  return __builtin_bswap64(word);
}

static inline int value_of(struct symbol symbol, uint64_t bits) {
  int64_t value = bits << symbol.code_bits, is_negative = ~value >> 63;
  int64_t magnitude = (uint64_t)(value ^ is_negative) >> 1 >> (63 - symbol.value_bits);
  return (magnitude ^ is_negative) - is_negative;
}

#define INLINE __attribute__((always_inline)) static inline

INLINE struct symbol look_up(j_decompress_ptr jpeg, const struct table *table, uint64_t bits) {
  struct symbol symbol = table->lookup[bits >> (64 - LOOKUP_BITS)];
  if (__builtin_expect(symbol.bits == 0, 0) && (symbol = long_symbol(table, bits)).bits == 0) {
    ERREXIT(jpeg, JWRN_HUFF_BAD_CODE);
  }
  return symbol;
}

/* Fills a zeroed block, or passes over one. It is compiled once for each. */
INLINE void read_block(j_decompress_ptr jpeg, struct decoder *decoder, int component, int wanted,
                       JCOEF *block) {
  const jpeg_component_info *info = jpeg->cur_comp_info[component];
  const struct table *ac = &decoder->ac[info->ac_tbl_no];
  __asm__("" : "+r"(ac)); /* Or gcc computes this address again between each two look-ups. */
  /* The top bits are the next ones. `held` counts those that lie before `next`. */
  const uint8_t *next = decoder->plain + decoder->bit_at / 8 + 7;
  uint64_t bits = big_endian(next - 7) << decoder->bit_at % 8;
  unsigned held = 56 - decoder->bit_at % 8;

  struct symbol symbol = look_up(jpeg, &decoder->dc[info->dc_tbl_no], bits);
  decoder->last_dc[component] += value_of(symbol, bits);
  if (wanted) {
    block[0] = (JCOEF)decoder->last_dc[component];
  }
  for (unsigned at = 0; bits <<= symbol.bits, held -= symbol.bits, at < LAST;) {
    /* The look-up comes before the refill, so as not to wait for it. */
    struct leap leap = ac->leaps[bits >> (64 - LOOKUP_BITS)];
    if (!wanted && __builtin_expect(at < leap.limit, 1)) {
      symbol = (struct symbol){.bits = leap.bits, .step = leap.step};
    } else {
      symbol = look_up(jpeg, ac, bits);
    }
    bits |= big_endian(next) >> held;
    next += (63 - held) / 8;
    held |= 56;
    at += symbol.step;
    if (wanted) {
      block[decoder->places[at]] = value_of(symbol, bits);
    }
  }
  decoder->bit_at = 8 * (size_t)(next - decoder->plain) - held;
  if (decoder->bit_at > decoder->plain_bits) {
    ERREXIT(jpeg, JWRN_HIT_MARKER);
  }
}

INLINE boolean read_unit(j_decompress_ptr jpeg, JBLOCKROW *blocks) {
  struct decoder *decoder = jpeg->client_data;
  if (decoder->units_until_restart == 0) {
    next_interval(jpeg, decoder);
  }
  decoder->units_until_restart--;
  if (blocks != NULL && decoder->row >= decoder->first_row &&
      decoder->column >= decoder->first_column && decoder->column < decoder->end_column) {
    for (int i = 0; i < jpeg->blocks_in_MCU; i++) {
      read_block(jpeg, decoder, jpeg->MCU_membership[i], 1, *blocks[i]);
    }
  } else {
    for (int i = 0; i < jpeg->blocks_in_MCU; i++) {
      read_block(jpeg, decoder, jpeg->MCU_membership[i], 0, NULL);
    }
  }
  if (++decoder->column == jpeg->MCUs_per_row) {
    decoder->column = 0;
    decoder->row++;
  }
  return TRUE;
}

static boolean read_unit_anywhere(j_decompress_ptr jpeg, JBLOCKROW *blocks) {
  return read_unit(jpeg, blocks);
}

#ifdef __x86_64__
/* The same, with the cheaper shifts of processors since 2013. */
__attribute__((target("bmi2")))
static boolean read_unit_bmi2(j_decompress_ptr jpeg, JBLOCKROW *blocks) {
  return read_unit(jpeg, blocks);
}
#endif

void shortcut_huffman(j_decompress_ptr jpeg, const struct request *request) {
  size_t data_bytes = jpeg->src->bytes_in_buffer;
  int is_lossless = jpeg->min_DCT_scaled_size != DCTSIZE;
  if (jpeg_has_multiple_scans(jpeg) || jpeg->arith_code || is_lossless ||
      data_bytes < MIN_DATA_BYTES || data_bytes > MAX_DATA_BYTES) {
    return;
  }
  j_common_ptr common = (j_common_ptr)jpeg;
  struct decoder *decoder = jpeg->mem->alloc_large(common, JPOOL_IMAGE, sizeof *decoder);
  for (int i = 0, last_ac = -1; i < jpeg->comps_in_scan; i++) {
    int dc = jpeg->cur_comp_info[i]->dc_tbl_no, ac = jpeg->cur_comp_info[i]->ac_tbl_no;
    load(&decoder->dc[dc], jpeg->dc_huff_tbl_ptrs[dc], 0);
    if (ac != last_ac) {
      load(&decoder->ac[ac], jpeg->ac_huff_tbl_ptrs[ac], 1);
      load_leaps(&decoder->ac[ac]);
    }
    last_ac = ac;
  }
  for (size_t at = 0; at < sizeof decoder->places; at++) {
    decoder->places[at] = at < LAST ? jpeg_natural_order[at] : LAST;
  }
  decoder->data = jpeg->src->next_input_byte;
  decoder->data_end = decoder->data + data_bytes;
  decoder->plain = jpeg->mem->alloc_large(common, JPOOL_IMAGE, data_bytes + SLACK_BYTES);
  decoder->intervals = decoder->units_until_restart = decoder->column = decoder->row = 0;

  int alone = jpeg->comps_in_scan == 1; /* Then a unit is one block. */
  int unit_width = DCTSIZE * (alone ? 1 : jpeg->max_h_samp_factor);
  int unit_height = DCTSIZE * (alone ? 1 : jpeg->max_v_samp_factor);
  decoder->first_column = request->left / unit_width;
  decoder->end_column = (request->left + request->width + unit_width - 1) / unit_width;
  decoder->first_row = request->top > CONTEXT_ROWS ? (request->top - CONTEXT_ROWS) / unit_height : 0;

  jpeg->client_data = decoder;
  jpeg->entropy->decode_mcu = read_unit_anywhere;
#ifdef __x86_64__
  if (__builtin_cpu_supports("bmi2")) {
    jpeg->entropy->decode_mcu = read_unit_bmi2;
  }
#endif
}
