package io.batchbus.cli.inspect;

import io.batchbus.BatchbusException;
import io.batchbus.cli.output.StatusLine;
import io.batchbus.cli.serve.DataOptions;
import io.batchbus.pipeline.StreamNames;
import io.batchbus.pipeline.inspect.Preview;
import io.batchbus.pipeline.source.CatalogSource;
import io.batchbus.pipeline.spec.Option.Group;
import io.batchbus.pipeline.spec.OptionErrors;
import io.batchbus.text.Printable;
import java.awt.image.BufferedImage;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.util.Locale;
import java.util.Objects;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import javax.imageio.ImageIO;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;

/** {@code batchbus preview}: draws augmented samples into a PNG. */
@Command(name = "preview", description = "Write a picture of augmented samples, with their labels.")
public final class PreviewCommand implements Runnable {
  private static final int MAX_COUNT = 200;

  @Mixin private final DataOptions data = new DataOptions(Group.DATA);

  @Option(
      names = "--count",
      paramLabel = "N",
      description = "How many samples, up to 200. Default: 12.")
  private int count = 12;

  @Option(
      names = "--seed",
      paramLabel = "N",
      description = "Picks the samples and their augmentation. Default: 0.")
  private long seed;

  @Option(
      names = "--output",
      paramLabel = "FILE",
      description = "The PNG to write. Default: a new NAME-preview.png in this folder.")
  private @Nullable Path output;

  @Override
  public void run() {
    OptionErrors errors = new OptionErrors();
    errors.range("--count", count, MAX_COUNT);
    if (output != null && !output.toString().toLowerCase(Locale.ROOT).endsWith(".png")) {
      errors.add("--output must end in .png");
    }
    data.check(errors);
    StatusLine line = new StatusLine();
    CatalogSource source = data.openUncached(line::warn);
    BufferedImage sheet = new Preview(source).draw(count, seed, line::warn);
    Path file = Objects.requireNonNullElseGet(output, this::unusedName);
    try (OutputStream png = Files.newOutputStream(file)) {
      ImageIO.setUseCache(false);
      ImageIO.write(sheet, "png", png);
    } catch (IOException e) {
      throw new BatchbusException(
          "cannot write %s. Choose another place with --output".formatted(Printable.of(file)), e);
    }
    line.println(
        "wrote %s, from %s (%s)"
            .formatted(
                Printable.of(file),
                DataOptions.contents(source),
                data.summary(source.recipeFields()).collect(Collectors.joining(", "))));
  }

  private Path unusedName() {
    String stem =
        StreamNames.stem(data.source())
            .replaceAll("[^\\p{L}\\p{N}_.-]", "_")
            .replaceFirst("^[.-]", "_");
    String start = stem.substring(0, Math.min(stem.length(), 50)) + "-preview";
    return IntStream.iterate(1, n -> n + 1)
        .mapToObj(n -> Path.of(start + (n == 1 ? "" : "-" + n) + ".png"))
        .filter(path -> !Files.exists(path, LinkOption.NOFOLLOW_LINKS))
        .findFirst()
        .orElseThrow();
  }
}
