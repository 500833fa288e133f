package io.batchbus.protocol;

import static java.nio.file.LinkOption.NOFOLLOW_LINKS;

import io.batchbus.BatchbusException;
import io.batchbus.StreamNotFoundException;
import io.batchbus.os.linux.Descriptor;
import io.batchbus.os.linux.Platform;
import io.batchbus.os.linux.PrivateFolder;
import io.batchbus.os.linux.SystemCallException;
import io.batchbus.os.linux.UnixSocket;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.locks.LockSupport;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * The user's private folder of sockets, one for each stream.
 *
 * <p>A name is taken exactly while a process listens on its socket. The kernel ends that when the
 * process dies, so there is no lock file to go stale.
 *
 * <p>A stream that is found by its content has the name {@code LABEL@DIGEST}. The label alone
 * stands for it while no other stream has that label.
 */
public final class StreamDirectory {
  private static final Pattern NAME =
      Pattern.compile("[A-Za-z0-9_][A-Za-z0-9._-]{0,63}(@[0-9a-f]{12})?");
  private static final String SUFFIX = ".sock";
  private static final String STEPS_SUFFIX = ".steps";
  private static final Duration LOCK_TIMEOUT = Duration.ofSeconds(10);
  private static final Duration MARKING_PERIOD = Duration.ofMinutes(10);
  private static final int FILE_TYPE = 0170000;
  private static final int SOCKET_TYPE = 0140000;

  private final Path path;

  private StreamDirectory(Path path) {
    this.path = path;
  }

  /** Opens the folder that {@code BATCHBUS_DIR} names, or else the user's default one. */
  public static StreamDirectory ofUser() {
    Platform.requireLinux();
    String chosen = System.getenv("BATCHBUS_DIR");
    // Not TMPDIR or XDG_RUNTIME_DIR: those differ between ssh, cron and a batch job.
    return at(
        Path.of(
            chosen == null || chosen.isEmpty() ? "/tmp/batchbus-" + Platform.userId() : chosen));
  }

  /** Opens a folder, creates it if need be, and checks that nobody else can reach into it. */
  public static StreamDirectory at(Path path) {
    return new StreamDirectory(
        PrivateFolder.require(
            path,
            "the socket folder " + Printable.of(path),
            "Set BATCHBUS_DIR to a folder of your own"));
  }

  public static boolean isValidName(String name) {
    return NAME.matcher(name).matches();
  }

  public static String whyNotAName(String name) {
    return "\"%s\" is not a stream name. Use up to 64 letters, digits and . _ - (not . or - first)"
        .formatted(Printable.of(name));
  }

  public static String checkName(String name) {
    if (!isValidName(name)) {
      throw new BatchbusException(whyNotAName(name));
    }
    return name;
  }

  /** Connects to the stream with that name or label, if it is running. */
  public Optional<UnixSocket> connect(String name) {
    return connectExactly(name).or(() -> withLabel(name).flatMap(this::connectExactly));
  }

  private Optional<String> withLabel(String label) {
    List<String> names =
        sockets().filter(name -> labelOf(name).equals(label) && isRunning(name)).toList();
    if (names.size() > 1) {
      throw new BatchbusException(
          "several streams with different data are called \"%s\": %s. Name one of them in full"
              .formatted(label, String.join(", ", names)));
    }
    return names.stream().findAny();
  }

  private static String labelOf(String name) {
    return name.replaceFirst("@.*", "");
  }

  /** Connects to the process that holds a recipe's Python steps, if it is running. */
  public Optional<UnixSocket> connectToSteps(String digest) {
    return connectExactly(digest, STEPS_SUFFIX);
  }

  private Optional<UnixSocket> connectExactly(String name) {
    return connectExactly(name, SUFFIX);
  }

  private Optional<UnixSocket> connectExactly(String name, String suffix) {
    UnixSocket socket;
    // Going through the descriptor keeps the address within the 108 bytes that a socket's may have.
    try (Descriptor folder = Descriptor.open(path)) {
      socket = UnixSocket.connect(folder.path().resolve(checkName(name) + suffix));
    } catch (SystemCallException e) {
      if (e.nobodyListens()) {
        return Optional.empty();
      }
      String cause =
          e.wouldBlock() ? "its server takes no calls, and may be frozen" : e.getMessage();
      throw new BatchbusException("cannot reach stream \"%s\": %s".formatted(name, cause), e);
    }
    if (socket.peer().userId() != Platform.userId()) {
      socket.close();
      throw new BatchbusException(
          "stream \"%s\" is served by another user. Choose another name".formatted(name));
    }
    return Optional.of(socket);
  }

  /** Takes the name and listens on it, unless it is taken. */
  public Optional<NameReservation> reservation(String name) {
    try (Descriptor folder = Descriptor.open(path)) {
      lock(folder);
      if (isRunning(name)) {
        return Optional.empty();
      }
      Path file = path.resolve(name + SUFFIX);
      if (Files.exists(file, NOFOLLOW_LINKS)) {
        if (((int) Files.getAttribute(file, "unix:mode") & FILE_TYPE) != SOCKET_TYPE) {
          throw new BatchbusException(
              Printable.of(file) + " is not a socket. Move it away, or choose another name");
        }
        Files.delete(file);
      }
      return Optional.of(
          new NameReservation(
              name, file, UnixSocket.listen(folder.path().resolve(name + SUFFIX)), MARKING_PERIOD));
    } catch (IOException | SystemCallException e) {
      throw new BatchbusException(
          "cannot listen in %s (%s). Set BATCHBUS_DIR to a folder on a local disk"
              .formatted(Printable.of(path), Printable.of(e)),
          e);
    }
  }

  private void lock(Descriptor folder) {
    long start = System.nanoTime();
    while (!folder.tryLock()) {
      if (System.nanoTime() - start > LOCK_TIMEOUT.toNanos()) {
        throw new BatchbusException(
            "a frozen process holds the lock on %s. End it, or set BATCHBUS_DIR to another folder"
                .formatted(Printable.of(path)));
      }
      LockSupport.parkNanos(Duration.ofMillis(2).toNanos());
    }
  }

  /** Returns the shortest name of each running stream, sorted. */
  public List<String> running() {
    List<String> names = sockets().filter(this::isRunning).toList();
    List<String> labels = names.stream().map(StreamDirectory::labelOf).toList();
    return names.stream()
        .map(name -> Collections.frequency(labels, labelOf(name)) == 1 ? labelOf(name) : name)
        .toList();
  }

  /** Returns the full names of the running streams that start so. */
  public List<String> startingWith(String prefix) {
    return sockets().filter(name -> name.startsWith(prefix) && isRunning(name)).toList();
  }

  private Stream<String> sockets() {
    try (Stream<Path> files = Files.list(path)) {
      return files
          .map(file -> file.getFileName().toString())
          .filter(file -> file.endsWith(SUFFIX))
          .map(file -> file.substring(0, file.length() - SUFFIX.length()))
          .filter(StreamDirectory::isValidName)
          .sorted()
          .toList()
          .stream();
    } catch (IOException e) {
      throw new BatchbusException("cannot list " + Printable.of(path), e);
    }
  }

  /** Takes a full name, not a label. */
  public boolean isRunning(String name) {
    checkName(name);
    try {
      Optional<UnixSocket> socket = connectExactly(name);
      socket.ifPresent(UnixSocket::close);
      return socket.isPresent();
    } catch (BatchbusException e) {
      return true; // Something is there, though it will not talk to us.
    }
  }

  public StreamNotFoundException notFound(String name, String remedy) {
    List<String> running = running();
    return new StreamNotFoundException(
        "no stream named \"%s\" (%s). %s"
            .formatted(
                name,
                running.isEmpty() ? "none is running" : "running: " + String.join(", ", running),
                remedy));
  }
}
