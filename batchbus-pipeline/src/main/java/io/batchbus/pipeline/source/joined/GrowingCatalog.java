package io.batchbus.pipeline.source.joined;

import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;

import io.batchbus.BatchbusException;
import io.batchbus.ElementType;
import io.batchbus.pipeline.source.catalog.Annotations;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.NoSamplesException;
import io.batchbus.pipeline.source.catalog.SourceField;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;

/**
 * A manifest that is appended to, or shards that more are added to. Whenever they have changed,
 * they are listed again in full, and that listing must start with the earlier one. New classes get
 * the next free labels.
 */
public final class GrowingCatalog extends JoinedCatalog {
  private static final String RECORD = "growth";
  private static final int MIN_BOXES = 1000;
  private static final double ROUNDING = 1e-6;

  /** A writer that starts a file anew has this long before the file counts as shorter. */
  private static final Duration REWRITE_PATIENCE = Duration.ofSeconds(2);

  /** A listing, and who uses its storage: this catalog, and each thread that reads. */
  private record Listing(Members members, Optional<Labels> labels, AtomicInteger users) {
    Member member() {
      return members.all.getFirst();
    }

    void exit() {
      if (users.decrementAndGet() == 0) {
        member().storage().close();
      }
    }
  }

  private final Supplier<Member> lister;
  private final ListingContext context;
  private final String variant;
  private final Annotations annotations;
  private final List<SourceField> fields = new ArrayList<>();
  private volatile GrowthRecord record;
  private volatile Listing current;

  /** The variant stands for the options that decide what the samples and their labels are. */
  public GrowingCatalog(
      Member first, Supplier<Member> lister, ListingContext context, String variant) {
    this.lister = lister;
    this.context = context;
    this.variant = variant;
    record = context.disk().locked(() -> numberFirst(first));
    current = listingOf(first, record);
    annotations = annotationsOf(Math.max(MIN_BOXES, UnitedFields.GROWTH * maxBoxesOf(first)), 0);
    for (SourceField own : first.catalog().sourceFields()) {
      fields.add(
          UnitedFields.serving(UnitedFields.roomy(own), own.lengths().isPresent(), this::members));
    }
  }

  private GrowthRecord numberFirst(Member first) {
    Optional<GrowthRecord> saved = saved();
    if (saved.isPresent() && !saved.get().isStartOf(first.catalog())) {
      context.warn(
          "the source no longer starts with the samples of its last listing, so all are numbered anew. To keep the labels, pass --classes");
    }
    return save(
        saved
            .filter(earlier -> earlier.isStartOf(first.catalog()))
            .map(earlier -> earlier.grownTo(first))
            .orElseGet(() -> GrowthRecord.first(first)));
  }

  private Optional<GrowthRecord> saved() {
    return context.disk().listing(RECORD + variant, "1").map(GrowthRecord::of);
  }

  private GrowthRecord save(GrowthRecord next) {
    context.disk().saveListing(RECORD + variant, "1", next.toBytes());
    return next;
  }

  private static Listing listingOf(Member member, GrowthRecord record) {
    Members members = new Members(List.of(member), record.classes(), record.boxClasses());
    return new Listing(members, members.labels(), new AtomicInteger(1));
  }

  @Override
  public synchronized Catalog rescan() {
    Instant deadline = Instant.now().plus(REWRITE_PATIENCE);
    while (!current.member().isCurrent()) {
      Optional<String> loss = relist();
      if (loss.isEmpty()) {
        break;
      }
      if (Instant.now().isAfter(deadline)) {
        throw new BatchbusException(
            Printable.of(
                "%s %s. A growing source may only gain samples at its end: put it back, or make a new loader"
                    .formatted(current.member().name(), loss.get())));
      }
      LockSupport.parkNanos(REWRITE_PATIENCE.toNanos() / 10);
    }
    return this;
  }

  /** Returns what has become of the earlier samples, if the source no longer has them. */
  private Optional<String> relist() {
    Member later;
    try {
      later = lister.get();
    } catch (NoSamplesException e) {
      return Optional.of("has shrunk to nothing");
    } catch (BatchbusException e) {
      context.warn("new samples are not taken until this is mended: " + e.getMessage());
      return Optional.empty();
    }
    Optional<String> loss = lossIn(later);
    if (loss.isPresent()) {
      later.storage().close();
      return loss;
    }
    record = context.disk().locked(() -> grownTo(later));
    Listing earlier = current;
    current = listingOf(later, record);
    earlier.exit();
    return loss;
  }

  /** Another server of the source may have given labels to new classes meanwhile. */
  private GrowthRecord grownTo(Member later) {
    Optional<GrowthRecord> saved = saved();
    if (saved.filter(other -> !other.identity().equals(record.identity())).isPresent()) {
      return record.grownTo(later);
    }
    GrowthRecord grown = saved.orElse(record).grownTo(later);
    return saved.filter(other -> other.size() > grown.size()).isPresent() ? grown : save(grown);
  }

  private Optional<String> lossIn(Member later) {
    Catalog catalog = later.catalog();
    Member earlier = current.member();
    if (catalog.size() < record.size()) {
      return Optional.of(
          "has shrunk from %s to %d"
              .formatted(Units.count(record.size(), "sample"), catalog.size()));
    }
    if (!record.isStartOf(catalog) || !contentOf(later).equals(contentOf(earlier))) {
      return Optional.of("no longer starts with the same samples and labels");
    }
    boolean wasMultiHot = current.labels().filter(Labels::isMultiHot).isPresent();
    if (wasMultiHot != catalog.labels().filter(Labels::isMultiHot).isPresent()
        || (wasMultiHot && !record.classes().containsAll(Members.classesOf(later)))) {
      return Optional.of(
          "has labels that no longer fit a row. To keep room for all classes, pass --classes");
    }
    for (SourceField served : fields) {
      String name = served.field().name();
      Optional<SourceField> own =
          catalog.sourceFields().stream()
              .filter(each -> each.field().name().equals(name))
              .findAny();
      if (own.flatMap(each -> UnitedFields.of(served, each))
          .filter(both -> both.form() == served.field().form())
          .isEmpty()) {
        return Optional.of(
            "had the field %s as %s, and now as %s"
                .formatted(
                    name,
                    UnitedFields.describe(served.field()),
                    own.map(each -> UnitedFields.describe(each.field())).orElse("nothing")));
      }
      Optional<String> change = changeOfNumber(served, own.orElseThrow());
      if (change.isPresent()) {
        return change;
      }
    }
    return Optional.empty();
  }

  /** A new cell such as 1.200,5 changes how its column is read, the earlier cells included. */
  private Optional<String> changeOfNumber(SourceField served, SourceField later) {
    if (served.field().type() != ElementType.FLOAT64 || !served.field().shape().isEmpty()) {
      return Optional.empty();
    }
    MemorySegment row = MemorySegment.ofArray(new double[1]);
    for (int sample = 0; sample < record.size(); sample++) {
      double before = numberOf(served, sample, row);
      double after = numberOf(later, sample, row);
      // A program that rewrites the file may round the last digits. A gap may be filled.
      if (Math.abs(after - before) > ROUNDING * Math.abs(before)) {
        return Optional.of(
            "had %s as the %s of sample %d, and now reads as %s"
                .formatted(before, served.field().name(), sample, after));
      }
    }
    return Optional.empty();
  }

  private static double numberOf(SourceField field, int sample, MemorySegment row) {
    try {
      field.valueWriter().fill(sample, StoredSample.NOTHING, row);
    } catch (BadSampleException e) {
      throw new IllegalStateException("a number is part of the listing", e);
    }
    return row.get(JAVA_DOUBLE, 0);
  }

  @Override
  public synchronized boolean isCurrent() {
    return current.member().isCurrent() || relist().isEmpty();
  }

  @Override
  public StoredSample read(int sample, ReadBuffer buffer) throws BadSampleException {
    Listing listing;
    do {
      listing = current;
    } while (listing.users.getAndUpdate(count -> count == 0 ? 0 : count + 1) == 0);
    try {
      return read(listing.members.placeOf(sample), buffer);
    } finally {
      listing.exit();
    }
  }

  @Override
  Members members() {
    return current.members;
  }

  @Override
  public String identity() {
    return record.identity();
  }

  @Override
  public long details() {
    return record.details();
  }

  @Override
  public Optional<Labels> labels() {
    return current.labels;
  }

  @Override
  public Annotations annotations() {
    return annotations
        .boxes()
        .map(
            boxes ->
                Annotations.ofBoxes(boxes, members().boxClasses, 0)
                    .withMasks(annotations.maskPart()))
        .orElse(annotations);
  }

  @Override
  public List<SourceField> sourceFields() {
    return fields;
  }
}
