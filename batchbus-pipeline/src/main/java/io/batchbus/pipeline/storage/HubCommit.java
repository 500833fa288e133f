package io.batchbus.pipeline.storage;

import io.batchbus.BatchbusException;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.io.IOException;
import java.nio.file.NoSuchFileException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Optional;
import java.util.concurrent.ConcurrentSkipListMap;

/**
 * The files of one commit of a dataset. The Hub allows few requests, and a commit never changes. So
 * whole folders are listed and kept, and a listing that has failed goes on from its last page.
 */
final class HubCommit {
  private static final int MAX_FILES = 5_000_000;

  /** After this many, one listing of everything is likely to take fewer requests. */
  private static final int MAX_SINGLE_FOLDERS = 20;

  private record Listing(String folder, boolean isRecursive) {}

  /** The commit's hash is its name. */
  final HubPath.Revision id;

  private final HubApi api;
  private final NavigableMap<String, HubApi.Entry> files = new ConcurrentSkipListMap<>();

  /** The query for each listing's next page; none once it is complete. */
  private final Map<Listing, Optional<String>> nextPages = new HashMap<>();

  HubCommit(HubApi api, HubPath.Revision id) {
    this.api = api;
    this.id = id;
  }

  /** A folder is no file. */
  Optional<HubApi.Entry> file(HubPath name) throws IOException {
    if (!files.containsKey(name.path()) && !name.path().isEmpty()) {
      listAround(name);
    }
    return Optional.ofNullable(files.get(name.path()));
  }

  private synchronized void listAround(HubPath name) throws IOException {
    Listing own = new Listing(name.folder(), false);
    boolean isOneOfFew = nextPages.size() < MAX_SINGLE_FOLDERS || nextPages.containsKey(own);
    complete(isOneOfFew ? own : new Listing("", true));
  }

  synchronized List<HubApi.Entry> startingWith(HubPath prefix) throws IOException {
    complete(new Listing(prefix.folder(), true));
    return files.tailMap(prefix.path()).values().stream()
        .takeWhile(file -> file.path().startsWith(prefix.path()))
        .toList();
  }

  private void complete(Listing listing) throws IOException {
    if (isInCompleteListing(listing.folder)) {
      return;
    }
    Optional<String> query =
        nextPages.getOrDefault(listing, Optional.of("recursive=" + listing.isRecursive));
    while (query.isPresent()) {
      HubApi.Page page = page(listing.folder, query.get());
      page.files().forEach(file -> files.put(file.path(), file));
      if (files.size() > MAX_FILES) {
        throw new BatchbusException(
            "the dataset %s has over %s files. Name a folder in it"
                .formatted(Printable.of(id.dataset()), Units.count(MAX_FILES)));
      }
      query = page.next();
      nextPages.put(listing, query);
    }
  }

  private HubApi.Page page(String folder, String query) throws IOException {
    try {
      return api.list(id, folder, query);
    } catch (NoSuchFileException e) {
      return new HubApi.Page(List.of(), Optional.empty());
    }
  }

  private boolean isInCompleteListing(String folder) {
    return nextPages.entrySet().stream()
        .filter(each -> each.getKey().isRecursive && each.getValue().isEmpty())
        .map(each -> each.getKey().folder)
        .anyMatch(root -> root.isEmpty() || (folder + "/").startsWith(root + "/"));
  }
}
