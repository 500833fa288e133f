package io.batchbus.cli.inspect;

import io.batchbus.BatchbusException;
import io.batchbus.cli.output.StatusLine;
import io.batchbus.cli.output.Table;
import io.batchbus.cli.output.Terminal;
import io.batchbus.cli.serve.DataOptions;
import io.batchbus.pipeline.inspect.Inspection;
import io.batchbus.pipeline.source.CatalogSource;
import io.batchbus.pipeline.source.catalog.SourceReport;
import io.batchbus.pipeline.spec.Option.Group;
import io.batchbus.pipeline.spec.OptionErrors;
import io.batchbus.source.Field;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.time.Duration;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;

/** {@code batchbus check}: finds the bad samples of a source. */
@Command(
    name = "check",
    description = "Read and decode everything, and report bad files and class counts.")
public final class CheckCommand implements Callable<Integer> {
  private static final Duration REFRESH = Duration.ofMillis(200);
  private static final long PLAIN_INTERVAL_NS = Duration.ofSeconds(10).toNanos();
  private static final int BAR_WIDTH = 30;

  @Mixin private final DataOptions data = new DataOptions(Group.DATA);

  private final StatusLine line = new StatusLine();
  private final BitSet bad = new BitSet();

  @Override
  public Integer call() {
    data.check(new OptionErrors());
    CatalogSource source = openAndDescribe();
    int damaged = source.report().damagedShards();
    line.println("%nchecking %s".formatted(DataOptions.contents(source)));
    Inspection inspection = new Inspection(source, finding -> report(source, finding));
    watch(
        CompletableFuture.runAsync(
            () -> inspection.run(data.threads()), task -> Thread.ofPlatform().daemon().start(task)),
        inspection,
        source.size());
    if (source.hasLabels()) {
      printClasses(source);
    }
    if (bad.cardinality() == source.size() && data.spec().recipe().isBuiltIn()) {
      line.warn("none of it is an image. For audio or video, pass a --recipe");
    }
    line.println(
        "%n%s %s, %s bad%s"
            .formatted(
                Units.count(source.size() - bad.cardinality()),
                source.recipeFields().isEmpty() ? "readable but not decoded" : "good",
                Units.count(bad.cardinality()),
                damaged == 0 ? "" : ", " + Units.count(damaged, "damaged shard")));
    return bad.isEmpty() && damaged == 0 ? 0 : 1;
  }

  /** Holds the listing's warnings back, so that the output starts with what the source is. */
  private CatalogSource openAndDescribe() {
    List<String> held = new CopyOnWriteArrayList<>();
    AtomicReference<Consumer<String>> warn = new AtomicReference<>(held::add);
    CatalogSource source =
        data.openUncached(warning -> Objects.requireNonNull(warn.get()).accept(warning));
    SourceReport report = source.report();
    List<String> fields = source.otherFields().stream().map(Field::name).toList();
    describe("layout", List.of(report.layout()));
    describe("media", List.of(report.media()));
    describe("labels", List.of(report.labels()));
    describe("fields", List.of(fields.isEmpty() ? "none" : String.join(", ", fields)));
    describe("left out", report.leftOut().isEmpty() ? List.of("nothing") : report.leftOut());
    warn.set(line::warn);
    held.stream().filter(warning -> !report.isOfLeftOut(warning)).forEach(line::warn);
    return source;
  }

  private void describe(String what, List<String> values) {
    values.forEach(value -> line.println("%-9s %s".formatted(what + ":", Printable.of(value))));
  }

  private void report(CatalogSource source, Inspection.Finding finding) {
    synchronized (bad) {
      bad.set(finding.first(), finding.first() + finding.count());
    }
    String more = finding.count() > 1 ? " and the next " + Units.count(finding.count() - 1) : "";
    line.println(
        Printable.of(
            "bad: %s%s: %s".formatted(source.describe(finding.first()), more, finding.reason())));
  }

  private void watch(CompletableFuture<Void> work, Inspection inspection, long size) {
    long startNs = System.nanoTime();
    for (long printedNs = startNs; !work.isDone(); LockSupport.parkNanos(REFRESH.toNanos())) {
      double share = inspection.done() / (double) size;
      double seconds = (double) (System.nanoTime() - startNs) / 1e9;
      String progress =
          "%s of %s%s"
              .formatted(
                  Units.count(inspection.done()),
                  Units.count(size),
                  share == 0 ? "" : ", " + Units.clock(seconds / share - seconds) + " left");
      if (!line.show(() -> Terminal.bar(share, BAR_WIDTH) + " " + progress)
          && System.nanoTime() - printedNs >= PLAIN_INTERVAL_NS) {
        printedNs = System.nanoTime();
        line.println(progress);
      }
    }
    line.clear();
    if (work.isCompletedExceptionally() && work.exceptionNow() instanceof BatchbusException known) {
      throw known;
    }
    work.join();
  }

  private void printClasses(CatalogSource source) {
    Map<Integer, long[]> counts = new TreeMap<>();
    IntStream.range(0, source.classes().size()).forEach(label -> counts.put(label, new long[2]));
    for (int sample = 0; sample < source.size(); sample++) {
      for (int label : source.labels(sample)) {
        counts.computeIfAbsent(label, _ -> new long[2])[bad.get(sample) ? 1 : 0]++;
      }
    }
    Table table = new Table().row("LABEL", "CLASS", "GOOD", "BAD");
    counts.forEach(
        (label, count) ->
            table.row(
                label,
                label >= 0 && label < source.classes().size() ? source.classes().get(label) : "-",
                Units.count(count[0]),
                Units.count(count[1])));
    line.println("");
    table.print();
  }
}
