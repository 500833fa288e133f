package io.batchbus.pipeline.source.folder;

import io.batchbus.pipeline.source.catalog.ColumnTable;
import java.net.URI;
import java.nio.file.Path;
import java.util.AbstractList;
import java.util.ArrayList;
import java.util.List;
import java.util.RandomAccess;

/** A folder's file list in a few arrays, so that a million files are small and load quickly. */
final class PackedFiles extends AbstractList<ClassFolders.LabelledFile> implements RandomAccess {
  private static final int NAMES_PER_TEXT = 256;
  private static final int MAX_BYTES_PER_CHAR = 3;

  /** Marks a path that is not valid Unicode, which is stored as a URI to keep its bytes. */
  private static final String RAW = "/";

  private final Path root;
  private final List<String> texts;
  private final long[] entries;

  PackedFiles(Path root, ColumnTable table) {
    this.root = root;
    texts = table.texts("paths");
    entries = table.integers("labels and ends");
  }

  /** Adds the columns that hold those images. */
  static ColumnTable pack(Path root, List<ClassFolders.LabelledFile> samples, ColumnTable table) {
    List<String> texts = new ArrayList<>();
    long[] entries = new long[samples.size()];
    StringBuilder text = new StringBuilder();
    int skipped = root.toString().length() + (root.getParent() == null ? 0 : 1);
    for (int number = 0; number < entries.length; number++) {
      Path path = samples.get(number).path();
      String name = path.toString();
      text.append(name.indexOf('\ufffd') < 0 ? name.substring(skipped) : RAW + path.toUri());
      entries[number] = (long) samples.get(number).label() << Integer.SIZE | text.length();
      if ((number + 1) % NAMES_PER_TEXT == 0 || number + 1 == entries.length) {
        texts.add(text.toString());
        text.setLength(0);
      }
    }
    return table.with("paths", texts).with("labels and ends", entries);
  }

  int label(int number) {
    return (int) (entries[number] >> Integer.SIZE);
  }

  /** Returns a file's path under the root. */
  String name(int number) {
    String name = stored(number);
    return name.startsWith(RAW) ? root.relativize(get(number).path()).toString() : name;
  }

  /** Returns a bound on the UTF-8 bytes of any name. */
  int maxNameBytes() {
    int longest = 0;
    for (int number = 0; number < entries.length; number++) {
      longest = Math.max(longest, (int) entries[number] - start(number));
    }
    return MAX_BYTES_PER_CHAR * longest;
  }

  private int start(int number) {
    return number % NAMES_PER_TEXT == 0 ? 0 : (int) entries[number - 1];
  }

  private String stored(int number) {
    return texts.get(number / NAMES_PER_TEXT).substring(start(number), (int) entries[number]);
  }

  @Override
  public ClassFolders.LabelledFile get(int number) {
    String name = stored(number);
    return new ClassFolders.LabelledFile(
        name.startsWith(RAW)
            ? Path.of(URI.create(name.substring(RAW.length())))
            : root.resolve(name),
        label(number));
  }

  @Override
  public int size() {
    return entries.length;
  }
}
