/* The tables by which huffman.c reads codes. One look-up mostly gives two symbols. */
#ifndef BATCHBUS_HUFFMAN_TABLES_H
#define BATCHBUS_HUFFMAN_TABLES_H

#include "huffman.h"

#include <string.h>

enum {
  LOOKUP_BITS = 10,
  MAX_CODE_BITS = 16,
  LAST = DCTSIZE2 - 1,
  TO_THE_END = DCTSIZE2,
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
  struct pair by_number[256]; /* For the long codes. */
  int32_t end_of_length[MAX_CODE_BITS + 1], offset_of_length[MAX_CODE_BITS + 1];
};

/* It ends its block. */
static const struct pair BAD_CODE = {1, 1, TO_THE_END, 0, 0, 0};

/* Where each step of the zigzag leads. */
static uint8_t PLACES[4 * DCTSIZE2];

/* What the bits of a value mean, from the index that is their mask on. */
static int16_t VALUES[1 << 16];

__attribute__((constructor)) static void fill_tables(void) {
  for (size_t at = 0; at < sizeof PLACES; at++) {
    PLACES[at] = at < LAST ? jpeg_natural_order[at] : LAST;
  }
  for (int mask = 1; mask <= INT16_MAX; mask = 2 * mask + 1) {
    for (int bits = 0; bits <= mask; bits++) {
      VALUES[mask + bits] = 2 * bits > mask ? bits : bits - mask;
    }
  }
}

INLINE int value_of(uint64_t bits, size_t mask) {
  return VALUES[mask + (bits & mask)];
}

static struct pair alone(int symbol, int code_bits) {
  int value_bits = symbol & 15, step = value_bits > 0 || symbol == 0xf0 ? symbol >> 4 : TO_THE_END;
  return (struct pair){code_bits + value_bits, 1, step, 0, 0, (1 << value_bits) - 1};
}

/* libjpeg has checked the definition: at most 256 codes, and each fits its length. */
static void load(struct table *table, const JHUFF_TBL *definition) {
  int code = 0, number = 0, filled = 0;
  for (int length = 1; length <= MAX_CODE_BITS; length++, code <<= 1) {
    table->offset_of_length[length] = number - code;
    for (int count = definition->bits[length]; count > 0; count--, code++, number++) {
      struct pair pair = table->by_number[number] = alone(definition->huffval[number], length);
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

INLINE const struct pair *look_up(const struct table *table, uint64_t bits) {
  const struct pair *pair = &table->lookup[bits >> (64 - LOOKUP_BITS)];
  if (__builtin_expect(pair->bits > 0, 1)) {
    return pair;
  }
  int length = LOOKUP_BITS + 1;
  while (length <= MAX_CODE_BITS && (int32_t)(bits >> (64 - length)) >= table->end_of_length[length]) {
    length++;
  }
  if (length > MAX_CODE_BITS) {
    return &BAD_CODE;
  }
  return &table->by_number[(int32_t)(bits >> (64 - length)) + table->offset_of_length[length]];
}

#endif
