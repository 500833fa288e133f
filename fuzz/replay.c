/* Gives each file that is named to the fuzz target. It needs no libFuzzer, so any compiler will do. */
#include <stdint.h>
#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t bytes);

int main(int count, char **names) {
  static uint8_t input[1 << 20];
  for (int i = 1; i < count; i++) {
    fprintf(stderr, "Running: %s\n", names[i]);
    FILE *file = fopen(names[i], "rb");
    if (file == NULL) {
      return 2;
    }
    size_t bytes = fread(input, 1, sizeof input, file);
    fclose(file);
    LLVMFuzzerTestOneInput(input, bytes);
  }
  return 0;
}
