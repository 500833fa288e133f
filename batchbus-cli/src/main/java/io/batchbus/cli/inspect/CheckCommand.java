package io.batchbus.cli.inspect;

import io.batchbus.BatchbusException;
import io.batchbus.cli.output.StatusLine;
import io.batchbus.cli.output.Table;
import io.batchbus.cli.output.Terminal;
import io.batchbus.cli.serve.DataOptions;
import io.batchbus.pipeline.inspect.Inspection;
import io.batchbus.pipeline.source.CatalogSource;
import io.batchbus.pipeline.spec.Option.Group;
import io.batchbus.pipeline.spec.OptionErrors;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.time.Duration;
import java.util.BitSet;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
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
    AtomicInteger warnings = new AtomicInteger();
    CatalogSource source =
        data.openUncached(
            warning -> {
              warnings.addAndGet(warning.contains(" is damaged after ") ? 1 : 0);
              line.warn(warning);
            });
    line.println("checking " + DataOptions.contents(source));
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
                warnings.get() == 0 ? "" : ", " + Units.count(warnings.get(), "damaged shard")));
    return bad.isEmpty() && warnings.get() == 0 ? 0 : 1;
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
