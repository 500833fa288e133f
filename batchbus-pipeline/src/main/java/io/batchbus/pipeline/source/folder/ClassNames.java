package io.batchbus.pipeline.source.folder;

import static java.nio.charset.StandardCharsets.UTF_16;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.text.Printable;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** The classes of a dataset, in the order of their labels. */
public final class ClassNames {
  private static final int MAX_FILE_BYTES = 64 << 20;

  private ClassNames() {}

  /** Reads them from an image folder's subfolders, or from a text file with one on each line. */
  public static List<String> from(Path source) {
    List<String> names = Files.isDirectory(source) ? in(source) : lines(source);
    if (names.isEmpty()) {
      throw error(source, "names no class. Give the training folder, or one name on each line");
    }
    Set<String> seen = new HashSet<>();
    for (String name : names) {
      if (!seen.add(name)) {
        throw error(source, "names \"%s\" twice. Remove one".formatted(Printable.of(name)));
      }
    }
    return names;
  }

  /** Returns the names of a folder's subfolders. */
  public static List<String> in(Path folder) {
    return FolderEntries.of(folder).folders().stream()
        .map(each -> Labels.normalize(each.getFileName().toString()))
        .toList();
  }

  private static List<String> lines(Path file) {
    try (InputStream input = Files.newInputStream(file)) {
      byte[] bytes = input.readNBytes(MAX_FILE_BYTES + 1);
      if (bytes.length > MAX_FILE_BYTES) {
        throw error(file, "is over 64 MiB. Give a text file with one class on each line");
      }
      boolean isUtf16 = bytes.length > 1 && (bytes[0] & 0xfe) == 0xfe && (bytes[1] & 0xfe) == 0xfe;
      String text =
          (isUtf16 ? UTF_16 : UTF_8).newDecoder().decode(ByteBuffer.wrap(bytes)).toString();
      return text.replace("\ufeff", "")
          .lines()
          .map(Labels::normalize)
          .filter(name -> !name.isEmpty())
          .toList();
    } catch (CharacterCodingException e) {
      throw error(file, "is not UTF-8 text. Save it as UTF-8");
    } catch (NoSuchFileException e) {
      throw error(file, "does not exist. Check the path");
    } catch (IOException e) {
      throw error(file, "cannot be read. Check its permissions");
    }
  }

  private static BatchbusException error(Path source, String why) {
    return new BatchbusException("the class list " + Printable.of(source) + " " + why);
  }
}
