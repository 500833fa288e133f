package io.batchbus.conformance;

import io.batchbus.ElementType;
import io.batchbus.reader.SharedTensor;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** Batches with something of every kind, for a consumer in another language. */
record Specimen(SharedTensor image, long[] label, List<Object> boxes, Map<String, Object> about) {
  static final List<Specimen> BATCHES = List.of(of(0), of(2));

  private static Specimen of(int first) {
    short[] halves = {0x3f80, 0x4000, 0x4040, 0x4080}; // 1, 2, 3 and 4.
    Map<String, Object> about = new TreeMap<>();
    about.put("names", List.of("\u00e4" + first, "\u00f6" + first));
    about.put("nothing", null);
    about.put("raw", new byte[] {0, 1});
    about.put("scale", 0.5);
    about.put("seen", new boolean[] {true, false});
    return new Specimen(
        SharedTensor.of(ElementType.BFLOAT16, MemorySegment.ofArray(halves), 2, 2),
        new long[] {first, first + 1},
        List.of(new float[1], new float[first + 3]),
        about);
  }
}
