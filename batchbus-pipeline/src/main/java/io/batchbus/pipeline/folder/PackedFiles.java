package io.batchbus.pipeline.folder;

import io.batchbus.pipeline.catalog.Table;
import java.net.URI;
import java.nio.file.Path;
import java.util.AbstractList;
import java.util.ArrayList;
import java.util.List;
import java.util.RandomAccess;

/** A folder's images in a few arrays, so that a million are small, and are loaded at once. */
final class PackedFiles extends AbstractList<ClassFolders.Sample> implements RandomAccess {
  private static final int NAMES_PER_TEXT = 256;

  /** Starts the URI of a path that is not Unicode, which only that spelling keeps whole. */
  private static final String RAW = "/";

  private final Path root;
  private final List<String> texts;
  private final long[] entries;

  PackedFiles(Path root, Table table) {
    this.root = root;
    texts = table.texts("paths");
    entries = table.wholes("labels and ends");
  }

  /** Adds the columns that hold those images. */
  static Table pack(Path root, List<ClassFolders.Sample> samples, Table table) {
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

  @Override
  public ClassFolders.Sample get(int number) {
    int start = number % NAMES_PER_TEXT == 0 ? 0 : (int) entries[number - 1];
    String name = texts.get(number / NAMES_PER_TEXT).substring(start, (int) entries[number]);
    return new ClassFolders.Sample(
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
