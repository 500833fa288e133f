package io.batchbus.pipeline.storage;

import io.batchbus.BatchbusException;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Objects;
import java.util.function.UnaryOperator;
import java.util.stream.Collectors;

/** Normalises a source's name: a path, a URL, a pattern, or several of them. */
public final class Locations {
  private Locations() {}

  /** Returns a source as it is called from any working folder. */
  public static String absolute(String source) {
    if (!Storage.isRemote(source) && source.indexOf('\0') < 0 && Files.exists(Path.of(source))) {
      try {
        Path path = Path.of(source).toAbsolutePath();
        // A manifest's paths start from where its link is, as in a Hugging Face snapshot.
        return (Files.isDirectory(path)
                ? path.toRealPath()
                : Objects.requireNonNull(path.getParent()).toRealPath().resolve(path.getFileName()))
            .toString();
      } catch (IOException e) {
        throw new BatchbusException(
            "cannot read " + Printable.of(source) + ". Check its permissions", e);
      }
    }
    return eachPart(
        source,
        part ->
            Storage.isRemote(part) || part.isEmpty()
                ? part
                : Path.of(part).toAbsolutePath().normalize().toString());
  }

  /** Returns its name without the passwords and queries that URLs may hold. */
  public static String shown(String source) {
    return eachPart(absolute(source), Blob::shown);
  }

  /** Returns what is equal for all signatures of it. It may hold secrets. */
  public static String lasting(String source) {
    return eachPart(absolute(source), Blob::lasting);
  }

  private static String eachPart(String source, UnaryOperator<String> change) {
    return Patterns.parts(source).stream().map(change).collect(Collectors.joining("::"));
  }
}
