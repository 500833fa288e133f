package io.batchbus.pipeline.source.tar;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.cache.Cache;
import io.batchbus.pipeline.source.catalog.Column;
import io.batchbus.pipeline.source.catalog.ColumnTable;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.Decompression;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.pipeline.storage.LocalFiles;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.io.EOFException;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.function.Supplier;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.commons.compress.archivers.tar.TarArchiveEntry;
import org.apache.commons.compress.archivers.tar.TarArchiveInputStream;
import org.apache.commons.compress.archivers.tar.TarFile;
import org.jspecify.annotations.Nullable;

/** Finds the samples of one shard, by the rules of the {@code webdataset} package. */
final class TarIndex {
  /** Starts the names of a field's columns: where its members start, and their sizes or -1. */
  static final String OFFSETS = "offsets of ";

  static final String SIZES = "sizes of ";
  static final String LABEL = "cls";

  private static final Pattern NAME = Pattern.compile("((?:.*/|)[^.]+)[.]([^/]*)");
  private static final Pattern METADATA = Pattern.compile("__[^/]*__($|/)");
  private static final int MAX_MEMBERS = 10_000_000;
  private static final int RECORD_BYTES = 512;
  private static final int USUAL_TAIL_BYTES = 21 * RECORD_BYTES;
  private static final int MAX_FIELDS = 100;
  private static final int MAX_LABEL_BYTES = 1024;

  private record Location(long offset, long size) {}

  private interface MemberReader {
    byte[] read() throws IOException;
  }

  private final Blob shard;
  private final Optional<Cache> cache;
  private final Map<String, Map<String, Location>> samples = new LinkedHashMap<>();
  private final Map<String, String> labels = new HashMap<>();
  private final Set<String> fields = new LinkedHashSet<>();
  private final Map<String, MemorySegment> latestParts = new HashMap<>();
  private String latest = "";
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

  static ColumnTable of(Blob shard, Storage storage, Supplier<Optional<Cache>> raw) {
    try (Decompression input = Decompression.open(storage, shard)) {
      boolean isPlain = !input.isCompressed() && !Storage.isRemote(shard.name());
      TarIndex index = new TarIndex(shard, Optional.empty());
      String damage = "";
      if (!isPlain || !index.seekThrough()) {
        index = new TarIndex(shard, isPlain ? Optional.empty() : raw.get());
        damage = index.readThrough(input);
      }
      return index
          .table()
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
      return !samples.isEmpty()
          && shard.size() - end >= RECORD_BYTES
          && shard.size() - end <= USUAL_TAIL_BYTES;
    } catch (IOException e) {
      return false;
    }
  }

  /** Returns what damage it met, if any. The samples before that are whole. */
  private String readThrough(Decompression input) {
    try {
      TarArchiveInputStream tar = new TarArchiveInputStream(input, UTF_8.name());
      for (TarArchiveEntry entry; (entry = tar.getNextEntry()) != null; ) {
        input.require(entry.getSize());
        add(entry, input.position(), tar::readAllBytes);
      }
      if (input.position() - end < RECORD_BYTES) {
        throw new EOFException("it is cut off");
      }
      cacheLatest();
      latest = "";
      byte[] rest = new byte[USUAL_TAIL_BYTES];
      for (int count; (count = input.read(rest)) >= 0; ) { // The checksum of gzip is at the end.
        if (!Arrays.equals(rest, 0, count, new byte[count], 0, count)) {
          return "more follows its end, as when two are joined";
        }
      }
      return "";
    } catch (IOException e) {
      samples.remove(latest);
      return Objects.requireNonNullElse(e.getMessage(), "it is cut off");
    }
  }

  private void add(TarArchiveEntry entry, long offset, MemberReader content) throws IOException {
    end = offset + Math.ceilDiv(entry.getSize(), RECORD_BYTES) * RECORD_BYTES;
    String name = entry.getName();
    Matcher parts = NAME.matcher(name);
    if (++members > MAX_MEMBERS
        || entry.getSize() > LocalFiles.MAX_BYTES
        || fields.size() > MAX_FIELDS) {
      throw new BatchbusException(
          Printable.of(
              "%s is past a limit at its member %s: %s for a member, %s members, or %d suffixes. Pack it anew"
                  .formatted(
                      shard,
                      name,
                      Units.bytes(LocalFiles.MAX_BYTES),
                      Units.count(MAX_MEMBERS),
                      MAX_FIELDS)));
    }
    if (!isRegular(entry)
        || FileNames.isJunk(name)
        || METADATA.matcher(name).lookingAt()
        || !parts.matches()) {
      return;
    }
    String key = parts.group(1);
    String field = parts.group(2).toLowerCase(Locale.ROOT);
    if (!key.equals(latest)) {
      cacheLatest();
      latest = key;
    }
    fields.add(field);
    if (samples
            .computeIfAbsent(key, _ -> new HashMap<>(4))
            .put(field, new Location(offset, entry.getSize()))
        != null) {
      throw new BatchbusException(
          Printable.of(
              "%s has %s twice. Give each sample a name of its own".formatted(shard, name)));
    }
    boolean isLabel = field.equals(LABEL) && entry.getSize() <= MAX_LABEL_BYTES;
    if (isLabel || cache.filter(raw -> raw.hasSpaceFor(entry.getSize())).isPresent()) {
      byte[] bytes = content.read();
      latestParts.put(field, MemorySegment.ofArray(bytes));
      if (isLabel) {
        labels.put(key, new String(bytes, UTF_8));
      }
    }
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
    if (!latestParts.isEmpty()
        && latestParts.size() == samples.getOrDefault(latest, Map.of()).size()) {
      StoredSample sample = new StoredSample(latestParts, versionOf(shard, latestParts.size()));
      cache.ifPresent(raw -> raw.put(keyOf(shard, latest), sample));
    }
    latestParts.clear();
  }

  private ColumnTable table() {
    List<@Nullable String> labelled = new ArrayList<>();
    samples.keySet().forEach(key -> labelled.add(labels.get(key)));
    ColumnTable table =
        new ColumnTable()
            .with("keys", List.copyOf(samples.keySet()))
            .with("labels", new Column.Texts(labelled))
            .with("fields", List.copyOf(fields));
    Location none = new Location(0, -1);
    for (String field : fields) {
      List<Location> all =
          samples.values().stream().map(each -> each.getOrDefault(field, none)).toList();
      table.with(OFFSETS + field, all.stream().mapToLong(Location::offset).toArray());
      table.with(SIZES + field, all.stream().mapToLong(Location::size).toArray());
    }
    return table;
  }
}
