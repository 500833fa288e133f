package io.batchbus.pipeline.source.layout;

import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;
import java.util.stream.Stream;

/**
 * The names in a folder, a bucket or an archive, without junk. A folder's path is relative, and is
 * empty or ends in a slash.
 */
public interface FolderTree {
  /** The names in one folder. The subfolders are sorted. */
  record Entries(List<String> folders, List<String> samples, List<String> others) {
    public Entries() {
      this(new ArrayList<>(), new ArrayList<>(), new ArrayList<>());
    }
  }

  Entries entries(String folder);

  /** Returns a path as the user would type it, or describes where it is. */
  String nameOf(String path);

  /** Returns the start of a text file, or nothing if it cannot be read. */
  String head(String path);

  default boolean holdsSamples(String folder) {
    Entries entries = entries(folder);
    return !entries.samples().isEmpty()
        || filled(folder, entries.folders().stream()).findAny().isPresent();
  }

  /** Returns those of a folder's subfolders that hold samples. */
  default Stream<String> filled(String folder, Stream<String> names) {
    return names.filter(name -> holdsSamples(folder + name + "/"));
  }

  /** Returns whether each subfolder that holds samples has such a name. */
  default boolean areAll(String folder, Predicate<String> name) {
    return filled(folder, entries(folder).folders().stream().filter(name.negate()))
        .findAny()
        .isEmpty();
  }
}
