package io.batchbus.pipeline;

import io.batchbus.BatchbusException;
import io.batchbus.StreamClosedException;
import io.batchbus.StreamFailedException;
import io.batchbus.StreamNotFoundException;
import io.batchbus.pipeline.spec.SpecJson;
import io.batchbus.pipeline.spec.StreamSpec;
import io.batchbus.pipeline.storage.Digest;
import io.batchbus.pipeline.storage.Locations;
import io.batchbus.protocol.NameReservation;
import io.batchbus.protocol.StreamControl;
import io.batchbus.protocol.StreamDirectory;
import io.batchbus.text.Printable;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.function.IntPredicate;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Names the stream of a spec, and either reserves that name or finds out who has it. */
public final class StreamNames {
  /** After this much silence from a server, {@code load} starts another. */
  private static final Duration LOAD_TIMEOUT = Duration.ofSeconds(5);

  private static final int MAX_VERSIONS = 256;
  private static final int MAX_LABEL = 24;
  private static final int DIGITS = 6;

  /** The result of asking for a name. */
  public sealed interface Claim {}

  /** The name was free. The caller must start the stream. */
  public record Reserved(NameReservation reservation) implements Claim {}

  /** A running stream has the name. */
  public record Taken(String name, StreamControl.Comparison owner) implements Claim {}

  private StreamNames() {}

  /** Returns a source's own name, without its folders and suffixes. */
  public static String stem(String source) {
    if (!source.contains("://") && Files.isDirectory(Path.of(source))) {
      return Objects.toString(Path.of(source).toAbsolutePath().normalize().getFileName(), "/");
    }
    return lastPart(source).replaceFirst("(?s)(?<=.)[-_]*[.@{*?\\[].*", "");
  }

  /** Returns the name of a stream that was given none. */
  public static String byDefault(String source) {
    String stem = stem(source);
    if (!StreamDirectory.isValidName(stem)) {
      throw new BatchbusException(
          "the source's name, \"%s\", cannot name a stream. Add --name NAME"
              .formatted(Printable.of(stem)));
    }
    return stem;
  }

  /** Returns what comes before the {@code @} in the name of a stream that {@code load} starts. */
  public static String label(String source) {
    String label = lastPart(source).replaceAll("\\W", "_");
    return label.isEmpty() ? "_" : label.substring(0, Math.min(label.length(), MAX_LABEL));
  }

  private static String lastPart(String source) {
    return Locations.shown(source).replaceFirst("/+$", "").replaceFirst("(?s).*/", "");
  }

  /**
   * Returns the names that {@code load} tries in turn, one for each version of the source that is
   * being served. Each is the label, a digest of the source, and a digest of the spec. The Python
   * client computes the first two as well, to find running streams without a JVM.
   */
  public static Stream<String> forLoad(StreamSpec spec) {
    String prefix = prefixOf(spec);
    return IntStream.range(0, MAX_VERSIONS)
        .mapToObj(version -> prefix + digest(spec.canonical().toString(), "" + version));
  }

  private static String digest(String... texts) {
    return Digest.of(List.of(texts)).substring(0, DIGITS);
  }

  /**
   * Asks the running servers of the spec's source to serve its recipe too, and returns the name of
   * the new stream if one does.
   *
   * @param mayJoin takes a server's pid
   */
  public static Optional<String> addToRunning(StreamSpec spec, IntPredicate mayJoin) {
    StreamDirectory directory = StreamDirectory.ofUser();
    StreamControl control = new StreamControl(directory, LOAD_TIMEOUT);
    byte[] json = SpecJson.write(spec);
    for (String name : directory.startingWith(prefixOf(spec))) {
      try {
        if (mayJoin.test(control.compare(name, json, false).pid())) {
          String added = control.compare(name, json, true).added();
          if (!added.isEmpty()) {
            return Optional.of(added);
          }
        }
      } catch (BatchbusException _) {
        // It is frozen or going away.
      }
    }
    return Optional.empty();
  }

  private static String prefixOf(StreamSpec spec) {
    return label(spec.source()) + "@" + digest(Locations.shown(spec.source()));
  }

  /** Reserves a name that must be free. */
  public static NameReservation reserve(String name) {

    return StreamDirectory.ofUser()
        .reservation(name)
        .orElseThrow(
            () ->
                new BatchbusException(
                    "stream \"%s\" is already running. Choose another --name, or run: batchbus stop %1$s"
                        .formatted(name)));
  }

  /** Returns the first of the names that is free, or whose stream serves exactly that spec. */
  public static Claim claimFirst(Stream<String> names, StreamSpec spec) {
    for (String name : (Iterable<String>) names::iterator) {
      try {
        Claim claim = claim(name, spec, LOAD_TIMEOUT);
        if (!(claim instanceof Taken taken) || taken.owner().differences().isEmpty()) {
          return claim;
        }
      } catch (StreamFailedException _) {
        // Its server is frozen, so nobody can tell what it serves.
      }
    }
    throw new BatchbusException(
        "%d streams of other versions of this source are running. Close the loaders that read them"
            .formatted(MAX_VERSIONS));
  }

  /** Reserves the name, or else asks its stream how it differs from the spec. */
  public static Claim claim(String name, StreamSpec spec, Duration timeout) {
    StreamDirectory directory = StreamDirectory.ofUser();
    for (int attempt = 1; ; attempt++) {
      Optional<NameReservation> reservation = directory.reservation(name);
      if (reservation.isPresent()) {
        return new Reserved(reservation.get());
      }
      try {
        return new Taken(
            name, new StreamControl(directory, timeout).compare(name, SpecJson.write(spec), false));
      } catch (StreamNotFoundException | StreamClosedException | StreamFailedException e) {
        // A server that was just ending has left the name free, so try again.
        if (attempt > 1 && directory.isRunning(name)) {
          throw e;
        }
      }
    }
  }
}
