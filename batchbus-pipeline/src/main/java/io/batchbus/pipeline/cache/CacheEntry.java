package io.batchbus.pipeline.cache;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * A sample's parts as a cache holds them. Numbers are little-endian.
 *
 * <pre>
 * | u32 parts | for each: u32 bytes, u32 name bytes, name | each part, from a multiple of 64 |
 * </pre>
 */
public final class CacheEntry {
  private static final int ALIGNMENT = 64;

  private CacheEntry() {}

  /** Returns the pieces of memory that make the entry, one after another. */
  public static List<MemorySegment> pack(Map<String, MemorySegment> parts) {
    int most =
        Integer.BYTES
            + parts.keySet().stream().mapToInt(name -> 2 * Integer.BYTES + 3 * name.length()).sum();
    ByteBuffer index =
        ByteBuffer.allocate(most).order(ByteOrder.LITTLE_ENDIAN).putInt(parts.size());
    parts.forEach(
        (name, part) -> {
          byte[] utf8 = name.getBytes(UTF_8);
          index.putInt((int) part.byteSize()).putInt(utf8.length).put(utf8);
        });
    List<MemorySegment> pieces = new ArrayList<>();
    List<MemorySegment> all = new ArrayList<>(parts.values());
    all.addFirst(MemorySegment.ofBuffer(index.flip()));
    for (MemorySegment piece : all) {
      int padding = (int) (aligned(piece.byteSize()) - piece.byteSize());
      Collections.addAll(pieces, piece, MemorySegment.ofArray(new byte[padding]));
    }
    return pieces;
  }

  static long sizeOf(List<MemorySegment> pieces) {
    return pieces.stream().mapToLong(MemorySegment::byteSize).sum();
  }

  public static Map<String, MemorySegment> unpack(MemorySegment entry) {
    ByteBuffer index = entry.asByteBuffer().order(ByteOrder.LITTLE_ENDIAN);
    Map<String, Integer> sizes = new LinkedHashMap<>();
    for (int left = index.getInt(); left > 0; left--) {
      int size = index.getInt();
      byte[] name = new byte[index.getInt()];
      index.get(name);
      sizes.put(new String(name, UTF_8), size);
    }
    Map<String, MemorySegment> parts = new HashMap<>();
    long at = aligned(index.position());
    for (Map.Entry<String, Integer> part : sizes.entrySet()) {
      parts.put(part.getKey(), entry.asSlice(at, part.getValue()));
      at += aligned(part.getValue());
    }
    return parts;
  }

  private static long aligned(long bytes) {
    return Math.ceilDiv(bytes, ALIGNMENT) * ALIGNMENT;
  }
}
