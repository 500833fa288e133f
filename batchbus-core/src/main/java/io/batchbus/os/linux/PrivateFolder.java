package io.batchbus.os.linux;

import static java.nio.file.LinkOption.NOFOLLOW_LINKS;

import io.batchbus.BatchbusException;
import java.io.File;
import java.io.IOException;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.nio.file.attribute.PosixFilePermissions;
import java.time.Instant;
import java.util.Objects;
import java.util.stream.Stream;

/** A folder in a place that all users share, such as /tmp. */
public final class PrivateFolder {
  private static final int OTHERS_ACCESS = 077;

  private PrivateFolder() {}

  /** Creates it if need be, and checks that nobody else can reach into it. */
  public static Path require(Path path, String shown, String remedy) {

    try {
      Files.createDirectories(
          path, PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rwx------")));
      int user = Platform.userId();
      if ((int) Files.getAttribute(path, "unix:uid", NOFOLLOW_LINKS) != user
          || (int) Files.getAttribute(path, "unix:uid") != user) {
        throw new BatchbusException(shown + " belongs to another user. " + remedy);
      }
      if (((int) Files.getAttribute(path, "unix:mode") & OTHERS_ACCESS) != 0) {
        throw new BatchbusException(shown + " is open to other users. Run chmod 700 on it");
      }
    } catch (FileAlreadyExistsException e) {
      throw new BatchbusException(shown + " is not a folder. " + remedy, e);
    } catch (IOException e) {
      throw new BatchbusException(shown + " cannot be created. " + remedy, e);
    }
    return path;
  }

  /**
   * Marks a folder and its files as just used, so that the system's cleaning of /tmp spares them.
   */
  public static void markAsUsed(Path folder) {
    FileTime now = FileTime.from(Instant.now());
    Stream<File> files =
        Stream.of(Objects.requireNonNullElse(folder.toFile().listFiles(), new File[0]));
    for (Path path : Stream.concat(files.map(File::toPath), Stream.of(folder)).toList()) {
      try {
        Files.setAttribute(path, "lastAccessTime", now);
      } catch (IOException _) {
        // Its stream has just ended.
      }
    }
  }
}
