package io.batchbus.pipeline.source.layout;

import java.util.ArrayList;
import java.util.List;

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
}
