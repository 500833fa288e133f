package io.batchbus.cli.demo;

import io.batchbus.BatchbusException;
import io.batchbus.cli.output.Table;
import io.batchbus.os.linux.Platform;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

/** {@code batchbus demo}: compares separate streams with a shared one, in real processes. */
@Command(
    name = "demo",
    description = "Measure four jobs with and without sharing, on images that it draws.")
public final class DemoCommand implements Callable<Integer> {
  private static final int IMAGES = 384;
  private static final int JOBS = 4;
  private static final int EPOCHS = 4;

  /** The script scripts/launch and its first two arguments, which it passes on to this command. */
  @Option(names = "--launcher", arity = "3", hidden = true)
  private List<String> launcher = new ArrayList<>();

  @Option(names = "--job-of", hidden = true)
  private @Nullable String jobOf;

  @Override
  public Integer call() throws InterruptedException {
    Platform.requireLinux();
    if (jobOf != null) {
      DemoJob.run(jobOf);
      return 0;
    }
    try {
      Path folder = DemoFolder.create("batchbus-demo-");
      IO.println(
          "Drawing %d JPEGs of %d x %d in %d classes ..."
              .formatted(IMAGES, DemoImages.WIDTH, DemoImages.HEIGHT, DemoImages.CLASSES.size()));
      DemoImages.draw(folder.resolve("images"), IMAGES);
      IO.println(
          "%d jobs read %d epochs, each from a Batchbus stream of its own ..."
              .formatted(JOBS, EPOCHS));
      DemoRun.Result separate = measure(folder, JOBS);
      IO.println("%d jobs read %d epochs, all from one stream ...".formatted(JOBS, EPOCHS));
      report(separate, measure(folder, 1));
      return 0;
    } catch (IOException | UncheckedIOException e) {
      throw new BatchbusException(
          "the demo needs 30 MB in /tmp, and failed with: " + Printable.of(e), e);
    }
  }

  private DemoRun.Result measure(Path folder, int streams) throws IOException {
    try (DemoRun run = new DemoRun(folder, launcher)) {
      return run.measure(JOBS, streams, EPOCHS);
    }
  }

  private static void report(DemoRun.Result separate, DemoRun.Result shared) {
    IO.println();
    new Table()
        .row("", "separate", "shared")
        .row("images delivered", Units.count(separate.delivered()), Units.count(shared.delivered()))
        .row("images decoded", Units.count(separate.decoded()), Units.count(shared.decoded()))
        .row(
            "images a second",
            Units.count(Math.round(rate(separate))),
            Units.count(Math.round(rate(shared))))
        .row("CPU, all processes", Units.seconds(separate.cpu()), Units.seconds(shared.cpu()))
        .row(
            "memory for batches",
            Units.bytes(separate.poolBytes()),
            Units.bytes(shared.poolBytes()))
        .print();
    IO.println(
        String.format(
            Locale.ROOT,
            "%nSharing was %.1fx as fast, on %s. Each job got every image once in each epoch.%n"
                + "Next, your own images: batchbus serve DIR --name photos --recipe imagenet-train",
            rate(shared) / rate(separate),
            Units.count(Runtime.getRuntime().availableProcessors(), "core")));
  }

  private static double rate(DemoRun.Result result) {
    return 1e9 * (double) result.delivered() / (double) result.elapsed().toNanos();
  }
}
