package io.batchbus.pipeline.source.layout;

import io.batchbus.pipeline.source.catalog.MediaType;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.TreeSet;
import java.util.function.UnaryOperator;
import java.util.stream.Stream;

/** A tree whose paths are all known, as those of a bucket or an archive are. */
public final class ListedTree implements FolderTree {
  private final Map<String, Entries> folders = new HashMap<>(Map.of("", new Entries()));
  private final String root;
  private final UnaryOperator<String> head;

  /** The root is what stands before the paths in messages. */
  public ListedTree(
      String root, Stream<String> paths, MediaType mediaType, UnaryOperator<String> head) {
    this.root = root;
    this.head = head;
    paths.forEach(
        path -> {
          int name = path.lastIndexOf('/') + 1;
          Entries entries = add(path.substring(0, name));
          (mediaType.isFile(path) ? entries.samples() : entries.others()).add(path.substring(name));
        });
    for (String folder : new TreeSet<>(folders.keySet()).tailSet("", false)) {
      int name = folder.lastIndexOf('/', folder.length() - 2) + 1;
      entries(folder.substring(0, name)).folders().add(folder.substring(name, folder.length() - 1));
    }
  }

  private Entries add(String folder) {
    for (int end = folder.length(); !folders.containsKey(folder.substring(0, end)); ) {
      folders.put(folder.substring(0, end), new Entries());
      end = folder.lastIndexOf('/', end - 2) + 1;
    }
    return entries(folder);
  }

  @Override
  public Entries entries(String folder) {
    return Objects.requireNonNull(folders.get(folder));
  }

  @Override
  public String nameOf(String path) {
    return root + path;
  }

  @Override
  public String head(String path) {
    return head.apply(path);
  }
}
