package io.batchbus.pipeline.source.tar;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.cache.Cache;
import io.batchbus.pipeline.source.catalog.ColumnTable;
import io.batchbus.pipeline.source.keyed.KeyGrouping;
import io.batchbus.pipeline.source.keyed.KeyedFiles;
import io.batchbus.pipeline.source.keyed.KeyedFiles.File;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Decompression;
import io.batchbus.pipeline.storage.LocalFiles;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.io.EOFException;
import java.io.IOException;
import java.io.OutputStream;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.function.Supplier;
import java.util.zip.ZipException;
import org.apache.commons.compress.archivers.tar.TarArchiveEntry;
import org.apache.commons.compress.archivers.tar.TarArchiveInputStream;
import org.apache.commons.compress.archivers.tar.TarFile;
import org.apache.commons.io.FilenameUtils;
import org.jspecify.annotations.Nullable;

/** Finds the members of one shard, and any damage. */
final class TarIndex {
  private static final int MAX_MEMBERS = 10_000_000;
  private static final int RECORD_BYTES = 512;
  private static final int USUAL_TAIL_BYTES = 21 * RECORD_BYTES;

  /** The column of the links that lead to no member. An index without it has followed none. */
  static final String BROKEN_LINKS = "broken links";

  private record Content(long offset, long size, @Nullable String label) {}

  private record Link(int place, String path, KeyGrouping.Name name, String target) {}

  private interface MemberReader {
    byte[] read() throws IOException;
  }

  private final Blob shard;
  private final Optional<Cache> cache;
  private final List<File> files = new ArrayList<>();
  private final Map<String, Content> contents = new HashMap<>();
  private final List<Link> links = new ArrayList<>();
  private final List<String> brokenLinks = new ArrayList<>();
  private final Map<String, MemorySegment> latestParts = new HashMap<>();
  private String latest = "";
  private int latestMembers;
  private int members;

  /** Where the latest member ends. Zeros follow the last one. */
  private long end;

  private TarIndex(Blob shard, Optional<Cache> cache) {
    this.shard = shard;
    this.cache = cache;
  }

  static String keyOf(Blob shard, String sample) {
    return Blob.lasting(shard.name()) + "#" + sample;
  }

  /** With the count, a sample of which only some members were kept is stale. */
  static String versionOf(Blob shard, int members) {
    return shard.version() + "#" + members;
  }

  /**
   * Returns whether a saved index is what a new one would be. One that followed no links is, if it
   * has only plain fields, no damage, and the same room before each member.
   */
  static boolean isComplete(Blob shard, ColumnTable index) {
    if (index.columns().containsKey(BROKEN_LINKS)) {
      return true;
    }
    KeyedFiles files = new KeyedFiles(shard, index);
    Set<Long> gaps = new HashSet<>();
    long end = 0;
    for (KeyedFiles.Member member : TarShard.inOrder(files, 0, files.size())) {
      gaps.add(member.offset() - end);
      end = endOf(member.offset(), member.size());
    }
    return gaps.size() == 1
        && files.fields().stream().noneMatch(field -> field.contains("."))
        && index.texts("damage").getFirst().isEmpty();
  }

  private static long endOf(long offset, long size) {
    return offset + Math.ceilDiv(size, RECORD_BYTES) * RECORD_BYTES;
  }

  static ColumnTable of(Blob shard, Storage storage, Supplier<Optional<Cache>> raw) {
    try (Decompression input = Decompression.open(storage, shard)) {
      boolean isPlain = !input.isCompressed() && !Storage.isRemote(shard.name());
      TarIndex index = new TarIndex(shard, Optional.empty());
      String damage = "";
      if (!isPlain || !index.seekThrough()) {
        index = new TarIndex(shard, isPlain ? Optional.empty() : raw.get());
        damage = index.readThrough(input);
      }
      return KeyedFiles.group(shard, index.withLinks())
          .with(BROKEN_LINKS, index.brokenLinks)
          .with("compressed", input.isCompressed() ? 1 : 0)
          .with("damage", List.of(damage));
    } catch (IOException e) {
      throw new BatchbusException("cannot read %s: %s".formatted(shard, Printable.of(e)), e);
    }
  }

  /** Reads only the headers and the labels. Returns false if the shard is damaged. */
  private boolean seekThrough() {
    try (TarFile tar = new TarFile(Path.of(shard.name()), UTF_8.name())) {
      for (TarArchiveEntry entry : tar.getEntries()) {
        add(entry, entry.getDataOffset(), () -> tar.getInputStream(entry).readAllBytes());
      }
      return !files.isEmpty()
          && shard.size() - end >= RECORD_BYTES
          && shard.size() - end <= USUAL_TAIL_BYTES;
    } catch (IOException | IllegalArgumentException e) {
      return false;
    }
  }

  /** Returns what damage it met, if any. The samples that it keeps are whole. */
  private String readThrough(Decompression input) {
    String damage;
    try {
      damage = readMembers(input);
    } catch (IOException | IllegalArgumentException e) {
      files.removeIf(file -> file.name().key().equals(latest));
      links.removeIf(link -> link.name().key().equals(latest));
      if (e instanceof ZipException) {
        return dropAll();
      }
      damage =
          e instanceof EOFException || e.getMessage() == null ? "it is cut off" : e.getMessage();
    }
    try {
      if (input.isCompressed()) {
        input.transferTo(OutputStream.nullOutputStream()); // The checksum of gzip is at the end.
      }
    } catch (IOException e) {
      return e instanceof ZipException ? dropAll() : damage;
    }
    return damage;
  }

  private String readMembers(Decompression input) throws IOException {
    TarArchiveInputStream tar = new TarArchiveInputStream(input, UTF_8.name());
    for (TarArchiveEntry entry; (entry = tar.getNextEntry()) != null; ) {
      input.require(entry.getSize());
      add(entry, input.position(), tar::readAllBytes);
    }
    if (input.position() - end < RECORD_BYTES) {
      throw new EOFException();
    }
    cacheLatest();
    latest = "";
    byte[] rest = new byte[USUAL_TAIL_BYTES];
    for (int count; (count = input.read(rest)) >= 0; ) {
      if (!Arrays.equals(rest, 0, count, new byte[count], 0, count)) {
        return "more follows its end, as when two are joined";
      }
    }
    return "";
  }

  /** One checksum covers all of a gzipped shard, so any of its samples may be the damaged one. */
  private String dropAll() {
    cache.ifPresent(raw -> files.forEach(file -> raw.discard(keyOf(shard, file.name().key()))));
    files.clear();
    links.clear();
    return "gzip finds an error, which may be in any of its samples";
  }

  private void add(TarArchiveEntry entry, long offset, MemberReader reader) throws IOException {
    if (!entry.isCheckSumOK()) {
      throw new IOException("a header has a wrong checksum");
    }
    end = endOf(offset, entry.getSize());
    String path = entry.getName();
    if (++members > MAX_MEMBERS || entry.getSize() > LocalFiles.MAX_BYTES) {
      throw new BatchbusException(
          Printable.of(
              "%s is past a limit at its member %s: %s for a member, or %s members. Pack it anew"
                  .formatted(
                      shard, path, Units.bytes(LocalFiles.MAX_BYTES), Units.count(MAX_MEMBERS))));
    }
    KeyGrouping.Name name = KeyGrouping.parse(path).orElse(null);
    if (name != null && !name.key().equals(latest)) {
      cacheLatest();
      latest = name.key();
    }
    latestMembers += name == null ? 0 : 1;
    if (name != null && (entry.isLink() || entry.isSymbolicLink())) {
      String from =
          entry.isLink() || entry.getLinkName().startsWith("/")
              ? ""
              : path.substring(0, path.lastIndexOf('/') + 1);
      links.add(new Link(files.size(), path, name, normalized(from + entry.getLinkName())));
    } else if (isRegular(entry)) {
      String label = name == null ? null : keep(name, entry.getSize(), reader);
      contents.put(normalized(path), new Content(offset, entry.getSize(), label));
      if (name != null) {
        files.add(new File(name, offset, entry.getSize(), label));
      }
    }
  }

  /** Reads a member that is a label or fits the cache. Returns the label. */
  private @Nullable String keep(KeyGrouping.Name name, long size, MemberReader reader)
      throws IOException {
    boolean isLabel = KeyedFiles.isLabel(name, size);
    if (!isLabel
        && cache.filter(raw -> !name.mayBeRegrouped() && raw.hasSpaceFor(size)).isEmpty()) {
      return null;
    }
    byte[] bytes = reader.read();
    latestParts.put(name.field(), MemorySegment.ofArray(bytes));
    return isLabel ? new String(bytes, UTF_8) : null;
  }

  private static String normalized(String path) {
    return Objects.requireNonNullElse(
        path.indexOf('\0') < 0 ? FilenameUtils.normalize(path, true) : null, path);
  }

  private static boolean isRegular(TarArchiveEntry entry) {
    return entry.isFile()
        && !entry.isLink()
        && !entry.isSymbolicLink()
        && !entry.isSparse()
        && !entry.isFIFO()
        && !entry.isCharacterDevice()
        && !entry.isBlockDevice();
  }

  private void cacheLatest() {
    if (!latestParts.isEmpty() && latestParts.size() == latestMembers) {
      StoredSample sample = new StoredSample(latestParts, versionOf(shard, latestParts.size()));
      cache.ifPresent(raw -> raw.put(keyOf(shard, latest), sample));
    }
    latestParts.clear();
    latestMembers = 0;
  }

  /** Returns the files, with each link in its place. */
  private List<File> withLinks() {
    // A symbolic link may lead to a hard link, which always follows its own target.
    for (Link link : links) {
      Optional.ofNullable(contents.get(link.target()))
          .ifPresent(target -> contents.put(normalized(link.path()), target));
    }
    List<File> all = new ArrayList<>();
    int next = 0;
    for (Link link : links) {
      int place = Math.clamp(link.place(), next, files.size());
      all.addAll(files.subList(next, place));
      next = place;
      Content target = contents.get(link.target());
      if (target == null) {
        brokenLinks.add(link.path());
      } else {
        all.add(new File(link.name(), target.offset(), target.size(), target.label()));
      }
    }
    all.addAll(files.subList(next, files.size()));
    return all;
  }
}
