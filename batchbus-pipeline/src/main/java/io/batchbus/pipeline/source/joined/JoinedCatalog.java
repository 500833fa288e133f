package io.batchbus.pipeline.source.joined;

import io.batchbus.pipeline.source.catalog.Annotations;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.Segment;
import io.batchbus.pipeline.source.catalog.StoredBoxes;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.StoredSample;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;

/** Passes each question about a sample on to the {@link Member} that has it. */
public abstract sealed class JoinedCatalog implements Catalog.BySample
    permits MixtureCatalog, GrowingCatalog {
  /** The members call these parts by other names. No table or shard has such a name. */
  private static final String MEDIA = "\0media";

  private static final String MASK = "\0mask";

  abstract Members members();

  /** Returns whether a new listing would number the samples as this one does. */
  public abstract boolean isCurrent();

  /** Returns the annotations of members that all have the same kinds. */
  final Annotations annotationsOf(int maxBoxes, long checksum) {
    Annotations first = members().all.getFirst().catalog().annotations();
    Annotations.BoxReader reader =
        new Annotations.BoxReader() {
          @Override
          public int maxCount() {
            return maxBoxes;
          }

          @Override
          public StoredBoxes read(int sample, StoredSample stored) throws BadSampleException {
            return members().boxesOf(sample, stored);
          }
        };
    return (first.boxes().isPresent()
            ? Annotations.ofBoxes(reader, members().boxClasses, checksum)
            : Annotations.NONE)
        .withMasks(first.maskPart().map(_ -> MASK));
  }

  static int maxBoxesOf(Member member) {
    return member.catalog().annotations().boxes().map(Annotations.BoxReader::maxCount).orElse(0);
  }

  /** Returns what must be the same in all members, in a user's words. */
  static String contentOf(Member member) {
    Catalog catalog = member.catalog();
    Annotations annotations = catalog.annotations();
    String boxes =
        annotations.classes().isEmpty() ? ", boxes whose classes have no names" : ", boxes";
    return (catalog.hasMedia() ? "files to decode" : "no files to decode")
        + (annotations.boxes().isPresent() ? boxes : "")
        + (annotations.maskPart().isPresent() ? ", masks" : "");
  }

  public final List<Member> memberList() {
    return members().all;
  }

  @Override
  public final List<Catalog> sources() {
    return members().all.stream().map(Member::catalog).toList();
  }

  @Override
  public final int size() {
    return members().size();
  }

  @Override
  public final boolean hasMedia() {
    return members().all.getFirst().catalog().hasMedia();
  }

  @Override
  public StoredSample read(int sample, ReadBuffer buffer) throws BadSampleException {
    return read(members().placeOf(sample), buffer);
  }

  final StoredSample read(Members.Place place, ReadBuffer buffer) throws BadSampleException {
    StoredSample own = place.source().fetcher().read(place.sample(), buffer);
    Map<String, MemorySegment> parts = new HashMap<>(own.parts());
    if (place.catalog().hasMedia()) {
      parts.put(MEDIA, Objects.requireNonNull(parts.remove(place.catalog().mediaPart(own))));
    }
    place
        .catalog()
        .annotations()
        .maskPart()
        .map(parts::remove)
        .ifPresent(mask -> parts.put(MASK, mask));
    return new StoredSample(parts, own.version(), own.release());
  }

  @Override
  public final String mediaPart(StoredSample sample) {
    return MEDIA;
  }

  /** The piece of that sample will be asked for soon. */
  public final void prefetch(int sample) {
    Members.Place place = members().placeOf(sample);
    place.source().fetcher().prefetch(place.sample());
  }

  @Override
  public final Optional<Path> localFile(int sample) throws BadSampleException {
    Members.Place place = members().placeOf(sample);
    return place.catalog().localFile(place.sample());
  }

  @Override
  public final Optional<Segment> segment(int sample) {
    Members.Place place = members().placeOf(sample);
    return place.catalog().segment(place.sample());
  }

  @Override
  public final boolean isRemote() {
    return sources().stream().anyMatch(Catalog::isRemote);
  }

  @Override
  public final String describe(int sample) {
    Members.Place place = members().placeOf(sample);
    return place.catalog().describe(place.sample());
  }

  @Override
  public final String key(int sample) {
    Members.Place place = members().placeOf(sample);
    return place.member() + " " + place.catalog().key(place.sample());
  }

  @Override
  public final Optional<String> version(int sample) throws BadSampleException {
    Members.Place place = members().placeOf(sample);
    return place.catalog().version(place.sample());
  }

  @Override
  public final String askForVersion(int sample) throws BadSampleException {
    Members.Place place = members().placeOf(sample);
    return place.catalog().askForVersion(place.sample());
  }

  /** Returns the sums of what its members have counted. */
  public final Map<String, Long> counters() {
    Map<String, Long> sums = new HashMap<>();
    for (Member member : members().all) {
      member.storage().counters().forEach((name, count) -> sums.merge(name, count, Long::sum));
      member.fetcher().counters().forEach((name, count) -> sums.merge(name, count, Long::sum));
    }
    return sums;
  }

  public final boolean isThrottled() {
    return members().all.stream().anyMatch(member -> member.storage().isThrottled());
  }

  public final void close() {
    members().all.forEach(member -> member.storage().close());
  }
}
