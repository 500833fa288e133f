package io.batchbus.pipeline.source.annotation;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.pipeline.source.catalog.Annotations;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.StoredBoxes;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.StoredSample;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** The boxes in a sample's JSON file, in shards or beside its picture. */
public final class JsonBoxes implements Annotations.BoxReader {
  public static final String PART = "json";

  /** As in {@code [0,0,1,1],}. */
  private static final int MIN_BYTES_OF_A_BOX = 10;

  private static final int MAX_BOXES = 100_000;

  private final RowBoxes reader;
  private final int maxCount;

  private JsonBoxes(RowBoxes reader, long longestBytes) {
    this.reader = reader;
    maxCount = Math.clamp(longestBytes / MIN_BYTES_OF_A_BOX, 1, MAX_BOXES);
  }

  /** Takes the size of the largest JSON file. */
  public static Annotations of(long longestBytes, ListingContext context) {
    RowBoxes reader = RowBoxes.of(context, List.of());
    return Annotations.ofBoxes(new JsonBoxes(reader, longestBytes), reader.names(), 0);
  }

  @Override
  public int maxCount() {
    return maxCount;
  }

  @Override
  public StoredBoxes read(int sample, StoredSample stored) throws BadSampleException {
    MemorySegment json = stored.parts().get(PART);
    Object value =
        json == null ? null : JsonValues.parse(new String(json.toArray(JAVA_BYTE), UTF_8));
    Map<?, ?> row =
        value instanceof List<?> objects
            ? Map.of(RowBoxes.CONTAINERS.getFirst(), objects)
            : value instanceof Map<?, ?> map ? map : Map.of();
    if (Stream.concat(reader.boxKeys().stream(), RowBoxes.CONTAINERS.stream())
        .noneMatch(row::containsKey)) {
      throw new BadSampleException(
          "it has no .json with the key \"%s\". Give it an empty list if it has no objects, or name the key with --box-column"
              .formatted(reader.boxKeys().getFirst()));
    }
    return reader.read(row, "its .json");
  }
}
