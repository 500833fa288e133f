package io.batchbus.pipeline.storage;

import java.io.IOException;
import java.nio.channels.Channels;
import java.nio.channels.FileChannel;
import java.nio.file.AccessDeniedException;
import java.nio.file.FileVisitOption;
import java.nio.file.FileVisitResult;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.SimpleFileVisitor;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.TimeUnit;

/** Reads local files. A failure here is never retried. */
final class LocalStore implements Store {
  @Override
  public Blob stat(String name) throws IOException {
    try {
      return blob(Path.of(name), Files.readAttributes(Path.of(name), BasicFileAttributes.class));
    } catch (InvalidPathException e) {
      throw new NoSuchFileException(name, null, "it is not a path");
    }
  }

  static Blob blob(Path path, BasicFileAttributes attributes) {
    return new Blob(
        path.toString(),
        attributes.size(),
        attributes.size() + "/" + attributes.lastModifiedTime().to(TimeUnit.NANOSECONDS));
  }

  @Override
  public Body open(String name, long from, long to) throws IOException {
    Blob blob = stat(name);
    if (!Files.isRegularFile(Path.of(name))) { // Opening a pipe would wait for ever.
      throw new IOException("it is not a file");
    }
    FileChannel channel = FileChannel.open(Path.of(name));
    return new Body(blob, from, Channels.newInputStream(channel.position(from)));
  }

  @Override
  public ListingPage list(String prefix, String token) throws IOException {
    return new ListingPage(walk(prefix, Integer.MAX_VALUE), "");
  }

  List<Blob> walk(String prefix, int depth) throws IOException {
    List<Blob> found = new ArrayList<>();
    Path root = Path.of(prefix.substring(0, prefix.lastIndexOf('/') + 1));
    Files.walkFileTree(
        root,
        Set.of(FileVisitOption.FOLLOW_LINKS),
        depth,
        new SimpleFileVisitor<>() {
          @Override
          public FileVisitResult visitFile(Path file, BasicFileAttributes attributes) {
            if (attributes.isRegularFile() && file.toString().startsWith(prefix)) {
              found.add(blob(file, attributes));
            }
            return FileVisitResult.CONTINUE;
          }

          @Override
          public FileVisitResult visitFileFailed(Path file, IOException e) throws IOException {
            if (e instanceof AccessDeniedException
                && !FileNames.isJunk(String.valueOf(file.getFileName()))) {
              throw e;
            }
            return FileVisitResult.CONTINUE;
          }
        });
    return found;
  }
}
