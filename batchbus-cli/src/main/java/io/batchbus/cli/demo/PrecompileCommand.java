package io.batchbus.cli.demo;

import io.batchbus.BatchbusException;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.ArrayList;
import java.util.List;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

/** {@code batchbus precompile}: makes the JVM's AOT cache, from a server's run on drawn images. */
@Command(
    name = "precompile",
    description = "Make later starts quicker. The first server does this by itself.")
public final class PrecompileCommand implements Runnable {
  private static final int IMAGES = 256;
  private static final int EPOCHS = 30;

  /** These come from scripts/launch. */
  @Option(names = "--launcher", arity = "3", hidden = true)
  private List<String> launcher = new ArrayList<>();

  @Option(names = "--cache", hidden = true)
  private Path cache = Path.of("");

  @Override
  public void run() {
    Path lib = cache.toAbsolutePath().resolveSibling("");
    if (!Files.isWritable(lib)) {
      throw new BatchbusException(
          Printable.of("cannot write to %s. Run it as the user who installed it".formatted(lib)));
    }
    try {
      Path folder = DemoFolder.create("batchbus-precompile-");
      DemoImages.draw(folder.resolve("images"), IMAGES);
      Path part = lib.resolve(ProcessHandle.current().pid() + ".part");
      try (DemoRun run = new DemoRun(folder, launcher)) {
        run.train(part, EPOCHS);
        Files.move(part, cache, StandardCopyOption.ATOMIC_MOVE);
      } finally {
        Files.deleteIfExists(part);
      }
      deleteOthers(lib);
      IO.println(Printable.of("wrote " + cache));
    } catch (IOException | UncheckedIOException e) {
      throw new BatchbusException(
          "precompiling needs 20 MB in /tmp and 60 MB beside Batchbus, and failed with: "
              + Printable.of(e),
          e);
    }
  }

  /** They are for an earlier release or another Java. */
  private void deleteOthers(Path lib) throws IOException {
    try (DirectoryStream<Path> all = Files.newDirectoryStream(lib, "server-*.aot")) {
      for (Path each : all) {
        if (!each.endsWith(cache.getFileName())) {
          Files.deleteIfExists(each);
        }
      }
    }
  }
}
