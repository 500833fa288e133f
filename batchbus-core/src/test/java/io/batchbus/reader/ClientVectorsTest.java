package io.batchbus.reader;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;

import io.batchbus.ElementType;
import io.batchbus.batch.Node;
import io.batchbus.source.SampleRandom;
import java.io.IOException;
import java.io.InputStream;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Locale;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** The Python client is held to the same file. */
class ClientVectorsTest {
  private static final int PIXELS = 16 * 24;

  private static List<String[]> vectors(String kind) throws IOException {
    try (InputStream file = ClientVectorsTest.class.getResourceAsStream("/client-vectors.txt")) {
      List<String[]> found =
          new String(file.readAllBytes(), UTF_8)
              .lines()
              .map(line -> line.split(" +", -1))
              .filter(words -> words[0].equals(kind))
              .toList();
      assertFalse(found.isEmpty());
      return found;
    }
  }

  @Test
  void reorderDrawsTheseBatches() throws IOException {
    for (String[] words : vectors("reorder")) {
      SampleRandom random = new SampleRandom(Long.parseLong(words[1]));
      words[2].chars().forEach(digit -> assertEquals(digit - '0', random.upTo(3)));
    }
  }

  @Test
  void mixupAndCutmixDrawTheseSharesAndBoxes() throws IOException {
    for (String[] words : vectors("mix")) {
      Arena arena = Arena.ofAuto();
      MemorySegment pixels = arena.allocate(JAVA_FLOAT, 2L * PIXELS);
      IntStream.range(PIXELS, 2 * PIXELS).forEach(at -> pixels.setAtIndex(JAVA_FLOAT, at, 1));
      ElementType type = ElementType.valueOf(words[6].toUpperCase(Locale.ROOT));
      MemorySegment labels = arena.allocate(2L * type.byteSize());
      labels.set(JAVA_BYTE, type.byteSize(), (byte) 1);
      Node batch =
          Node.Branch.dict(
              List.of("image", "label"),
              List.of(
                  new Node.Tensor(
                      ElementType.FLOAT32, List.of(2L, 1L, 16L, 24L), pixels, Node.Tensor.PRIVATE),
                  new Node.Tensor(type, List.of(2L), labels, Node.Tensor.PRIVATE)));
      SampleRandom random =
          new SampleRandom(
              Long.parseLong(words[1]), Long.parseLong(words[2]), Long.parseLong(words[3]));
      Node mixed =
          new BatchMixer(Double.parseDouble(words[4]), Double.parseDouble(words[5]), 0)
              .mix(batch, 2, List.of(), random, arena);
      float[] image = floatsOf(mixed, "image");
      assertEquals(Double.parseDouble(words[7]), floatsOf(mixed, "label")[0], 1e-6);
      assertEquals(
          Double.parseDouble(words[8]),
          IntStream.range(0, PIXELS).mapToDouble(at -> (double) at * image[at]).sum(),
          0.02);
    }
  }

  private static float[] floatsOf(Node batch, String field) {
    return ((Node.Tensor) batch.find(field).orElseThrow()).data().toArray(JAVA_FLOAT);
  }
}
