package io.batchbus.pipeline.storage;

import io.batchbus.BatchbusException;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import java.nio.file.NoSuchFileException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/** Reads datasets on the Hugging Face Hub. A revision stays at the commit that it first had. */
final class HubStore implements Store {
  private final HubApi api;
  private final Map<HubPath.Revision, HubCommit> commits = new ConcurrentHashMap<>();
  private final Map<URI, SignedAddress> signed = new ConcurrentHashMap<>();

  HubStore(Duration timeout) {
    api = new HubApi(timeout);
  }

  private HubCommit commitOf(HubPath name) throws IOException {
    HubPath.Revision revision = name.revision();
    HubCommit known = commits.get(revision);
    return known != null ? known : pin(revision);
  }

  private synchronized HubCommit pin(HubPath.Revision revision) throws IOException {
    HubCommit commit = commits.get(revision);
    if (commit == null) {
      commit = new HubCommit(api, new HubPath.Revision(revision.dataset(), api.commitOf(revision)));
      commits.put(revision, commit);
    }
    return commit;
  }

  @Override
  public boolean isCurrent() throws IOException {
    for (Map.Entry<HubPath.Revision, HubCommit> pinned : commits.entrySet()) {
      String commit = pinned.getValue().id.name();
      if (!pinned.getKey().name().equals(commit) && !api.commitOf(pinned.getKey()).equals(commit)) {
        return false;
      }
    }
    return true;
  }

  @Override
  public Blob stat(String name) throws IOException {
    return blobOf(name, entryOf(HubPath.of(name)));
  }

  private HubApi.Entry entryOf(HubPath name) throws IOException {
    return commitOf(name)
        .file(name)
        .orElseThrow(
            () -> new NoSuchFileException(name.path(), null, "the dataset has no such file"));
  }

  private static Blob blobOf(String name, HubApi.Entry file) {
    return new Blob(name, file.size(), file.oid());
  }

  @Override
  public ListingPage list(String prefix, String token) throws IOException {
    HubPath start = HubPath.of(prefix);
    List<Blob> blobs =
        commitOf(start).startingWith(start).stream()
            .map(file -> blobOf(start.root() + "/" + file.path(), file))
            .toList();
    if (blobs.isEmpty() && prefix.endsWith("/")) {
      throw new NoSuchFileException(prefix); // Git has no empty folders.
    }
    return new ListingPage(blobs, "");
  }

  @Override
  public Body open(String name, long from, long to) throws IOException {
    HubPath path = HubPath.of(name);
    HubApi.Entry file = entryOf(path);
    if (from >= file.size()) {
      return new Body(blobOf(name, file), from, InputStream.nullInputStream());
    }
    HubPath.Revision commit = commitOf(path).id;
    URI address = api.addressOf(commit, file.path());
    HttpCall call =
        file.isLarge() && (from > 0 || to >= 0)
            ? signed.computeIfAbsent(address, _ -> new SignedAddress(commit, address)).get(from, to)
            : api.download(address, from, to);
    Body body = api.checked(commit, call).body(name);
    if (body.blob().size() >= 0 && body.blob().size() != file.size()) {
      call.discard();
      throw new BatchbusException(
          "%s has %s, and the Hub sends %s. Check HF_ENDPOINT and your proxy"
              .formatted(
                  Printable.of(name),
                  Units.count(file.size(), "byte"),
                  Units.count(body.blob().size())));
    }
    return new Body(blobOf(name, file), body.from(), body.content());
  }

  /** Where a large file's ranges are read without asking the Hub, until the signature expires. */
  private final class SignedAddress {
    private final HubPath.Revision commit;
    private final URI onHub;
    private @Nullable URI address;

    SignedAddress(HubPath.Revision commit, URI onHub) {
      this.commit = commit;
      this.onHub = onHub;
    }

    HttpCall get(long from, long to) throws IOException {
      URI used = otherThan(null);
      HttpCall call = api.download(used, from, to);
      if (call.hasContent() || call.isTransient()) {
        return call;
      }
      call.discard();
      return api.download(otherThan(used), from, to);
    }

    /** Of many threads that are refused at once, one asks the Hub. */
    private synchronized URI otherThan(@Nullable URI refused) throws IOException {
      if (address == null || address.equals(refused)) {
        address = api.resolve(commit, onHub);
      }
      return address;
    }
  }
}
