package io.batchbus.pipeline.source.folder;

import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.source.layout.FolderTree;
import io.batchbus.pipeline.storage.FileStamp;
import java.nio.file.Path;
import java.time.Instant;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Function;
import java.util.function.Supplier;

/** A folder on this machine. Each of its subfolders is read once, and only if it is asked for. */
public final class LocalTree implements FolderTree {
  private final Path root;
  private final ListingContext context;
  private final Instant start = Instant.now();
  private final Map<String, Supplier<FolderEntries>> readers = new HashMap<>();
  private final Map<String, Entries> read = new HashMap<>();
  private final Map<Path, String> stamps = new HashMap<>();

  public LocalTree(Path root, ListingContext context) {
    this.root = root;
    this.context = context;
    readers.put("", () -> FolderEntries.namesIn(root, context.mediaType()));
  }

  @Override
  public Entries entries(String folder) {
    return read.computeIfAbsent(folder, this::read);
  }

  private Entries read(String folder) {
    FolderEntries found = Objects.requireNonNull(readers.remove(folder)).get();
    stamps.put(found.folder(), FileStamp.ofReadSince(found.folder(), start));
    for (Path inner : found.folders()) {
      readers.put(folder + inner.getFileName() + "/", () -> found.enter(inner));
    }
    return new Entries(namesOf(found.folders()), namesOf(found.samples()), namesOf(found.others()));
  }

  private static List<String> namesOf(List<Path> paths) {
    return paths.stream().map(path -> String.valueOf(path.getFileName())).toList();
  }

  @Override
  public String nameOf(String path) {
    return root + "/" + path;
  }

  @Override
  public String head(String path) {
    stamps.put(root.resolve(path), FileStamp.ofReadSince(root.resolve(path), start));
    return FileHead.of(nameOf(path), context.storage());
  }

  /** Returns a version that holds while a new look at the folder gives this tree's answer. */
  public <T> SourceVersion versionOf(T answer, Function<LocalTree, T> question) {
    Path folder = root;
    ListingContext options = context;
    AtomicReference<Map<Path, String>> known = new AtomicReference<>(Map.copyOf(stamps));
    return _ -> {
      if (FolderVersion.changedIn(Objects.requireNonNull(known.get())).isEmpty()) {
        return true;
      }
      LocalTree later = new LocalTree(folder, options);
      boolean isSame = question.apply(later).equals(answer);
      if (isSame) {
        known.set(Map.copyOf(later.stamps));
      }
      return isSame;
    };
  }
}
