package io.batchbus.pipeline.source.tar;

import io.batchbus.BatchbusException;
import io.batchbus.pipeline.source.catalog.Catalog;
import io.batchbus.pipeline.source.catalog.Column;
import io.batchbus.pipeline.source.catalog.ColumnTable;
import io.batchbus.pipeline.source.catalog.ContentChecksums;
import io.batchbus.pipeline.source.catalog.Labels;
import io.batchbus.pipeline.source.catalog.ListedSource;
import io.batchbus.pipeline.source.catalog.ListingContext;
import io.batchbus.pipeline.source.catalog.SourceField;
import io.batchbus.pipeline.source.catalog.SourceFormat;
import io.batchbus.pipeline.source.catalog.SourceVersion;
import io.batchbus.pipeline.storage.Blob;
import io.batchbus.pipeline.storage.FileNames;
import io.batchbus.pipeline.storage.ReadBuffer;
import io.batchbus.pipeline.storage.Storage;
import io.batchbus.source.BadSampleException;
import io.batchbus.source.Field;
import io.batchbus.source.Pieces;
import io.batchbus.source.StoredSample;
import io.batchbus.text.Printable;
import io.batchbus.text.Units;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/** WebDataset shards. Local plain ones are read sample by sample, and others in pieces. */
public abstract sealed class TarCatalog implements Catalog {
  private static final Set<String> TEXT_SUFFIXES =
      Set.of("txt", "text", "transcript", "caption", "json", "jsn", "cls2", "id", "index");

  final List<TarShard> shards;
  final int[] starts;

  private final Optional<Labels> labels;
  private final List<String> mediaFields;
  private final List<SourceField> sourceFields = new ArrayList<>();

  private TarCatalog(List<TarShard> shards, ListingContext context) {
    this.shards = shards;
    int[] firsts = new int[shards.size() + 1];
    for (int shard = 0; shard < shards.size(); shard++) {
      firsts[shard + 1] = Math.addExact(firsts[shard], shards.get(shard).keys.size());
    }
    starts = firsts;
    Map<String, Long> longest = new LinkedHashMap<>();
    for (TarShard shard : shards) {
      for (String field : shard.fields) {
        long[] sizes = shard.index.integers(TarIndex.SIZES + field);
        longest.merge(field, LongStream.of(sizes).max().orElse(0), Math::max);
      }
    }
    mediaFields = mediaFields(longest.keySet(), context);
    longest.keySet().removeAll(mediaFields);
    IntFunction<String> where = sample -> describe(shards, firsts, sample);
    labels =
        Optional.ofNullable(longest.remove(TarIndex.LABEL))
            .map(_ -> Labels.of(joined(shards, "labels"), context.classes(), where));
    longest.forEach(
        (field, bytes) -> {
          boolean isText = TEXT_SUFFIXES.contains(FileNames.suffix("." + field));
          sourceFields.add(
              SourceField.part(field, isText ? Field.Form.TEXT : Field.Form.BYTES, bytes));
        });
    sourceFields.add(SourceField.of("__key__", joined(shards, "keys")));
  }

  private static Column joined(List<TarShard> shards, String column) {
    return Column.concat(shards.stream().map(shard -> shard.index.get(column)).toList());
  }

  /** Recognises the shards by their first header or their suffix. */
  public static final class Format implements SourceFormat {
    @Override
    public boolean isShard(String name) {
      return Stream.of(".tar", ".tar.gz", ".tgz").anyMatch(name.toLowerCase(Locale.ROOT)::endsWith);
    }

    @Override
    public Optional<ListedSource> listFiles(
        List<Blob> files, String head, SourceVersion version, ListingContext context) {
      return head.startsWith("ustar", 257) || isShard(Blob.shown(files.getFirst().name()))
          ? Optional.of(new ListedSource(of(files, context), version))
          : Optional.empty();
    }
  }

  private static Catalog of(List<Blob> files, ListingContext context) {
    if (context.labelColumn().isPresent()) {
      throw new BatchbusException(
          "the labels of tar shards are their .cls members. Leave --label-column out");
    }
    List<ColumnTable> indexes =
        context.indexesOf(files, "tar", (file, raw) -> TarIndex.of(file, context.storage(), raw));
    List<TarShard> shards =
        IntStream.range(0, files.size())
            .mapToObj(number -> new TarShard(number, files.get(number), indexes.get(number)))
            .toList();
    for (TarShard shard : shards) {
      String damage = Printable.of(shard.index.texts("damage").getFirst());
      if (!damage.isEmpty()) {
        String message =
            "%s is damaged after %s (%s). Copy or pack it again"
                .formatted(shard.blob, Units.count(shard.keys.size(), "sample"), damage);
        if (context.failsOnError()) {
          throw new BatchbusException(message);
        }
        context.warn(message);
      }
    }
    List<TarShard> filled = shards.stream().filter(shard -> !shard.keys.isEmpty()).toList();
    if (filled.isEmpty()) {
      throw new BatchbusException(
          files.getFirst()
              + " holds no samples. Its members must have names like 0001.jpg and 0001.cls");
    }
    return filled.stream()
            .anyMatch(shard -> shard.isCompressed || Storage.isRemote(shard.blob.name()))
        ? new InPieces(filled, context)
        : new InPlace(filled, context);
  }

  private static List<String> mediaFields(Set<String> fields, ListingContext context) {
    List<String> files =
        fields.stream().filter(field -> context.mediaType().isFile("." + field)).toList();
    List<String> plain = files.stream().filter(field -> !field.contains(".")).sorted().toList();
    List<String> chosen =
        context
            .mediaColumn()
            .map(name -> List.of(name.toLowerCase(Locale.ROOT)))
            .orElse(plain.isEmpty() ? files : plain);
    if (!fields.containsAll(chosen) || (plain.isEmpty() && chosen.size() > 1)) {
      throw new BatchbusException(
          Printable.of(
              "the shards have the fields %s. Name the one to decode with --media-column"
                  .formatted(String.join(", ", fields))));
    }
    return chosen;
  }

  @Override
  public int size() {
    return starts[shards.size()];
  }

  @Override
  public String identity() {
    return Catalog.identityOf(size(), sample -> shardOf(sample).keys.get(within(sample)));
  }

  /** Shards often number their keys, and then only the members' sizes tell two sets apart. */
  @Override
  public long details() {
    long sum = 0;
    for (TarShard shard : shards) {
      long[] bytes = new long[shard.keys.size()];
      for (String field : shard.fields) {
        long[] sizes = shard.index.integers(TarIndex.SIZES + field);
        Arrays.setAll(bytes, sample -> bytes[sample] + Math.max(0, sizes[sample]));
      }
      sum = ContentChecksums.with(sum, new Column.Longs(bytes));
    }
    return sum;
  }

  @Override
  public Optional<Labels> labels() {
    return labels;
  }

  @Override
  public List<SourceField> sourceFields() {
    return sourceFields;
  }

  @Override
  public boolean hasMedia() {
    return !mediaFields.isEmpty();
  }

  @Override
  public String mediaPart(StoredSample sample) throws BadSampleException {
    List<String> found = mediaFields.stream().filter(sample.parts()::containsKey).toList();
    if (found.size() != 1) {
      throw new BadSampleException(
          found.isEmpty()
              ? "it has no ." + mediaFields.getFirst()
              : "it has both .%s and .%s. Name the one to decode with --media-column"
                  .formatted(found.get(0), found.get(1)));
    }
    return found.getFirst();
  }

  @Override
  public boolean isRemote() {
    return shards.stream().anyMatch(shard -> Storage.isRemote(shard.blob.name()));
  }

  @Override
  public String describe(int sample) {
    return describe(shards, starts, sample);
  }

  private static String describe(List<TarShard> shards, int[] starts, int sample) {
    int shard = Pieces.runOf(starts, sample);
    return "%s in %s"
        .formatted(shards.get(shard).keys.get(sample - starts[shard]), shards.get(shard).blob);
  }

  @Override
  public String key(int sample) {
    return TarIndex.keyOf(shardOf(sample).blob, shardOf(sample).keys.get(within(sample)));
  }

  @Override
  public Optional<String> version(int sample) throws BadSampleException {
    Blob blob = shardOf(sample).blob;
    blob.requireUnchanged();
    return Optional.of(shardOf(sample).versionOf(within(sample)));
  }

  TarShard shardOf(int sample) {
    return shards.get(Pieces.runOf(starts, sample));
  }

  int within(int sample) {
    return sample - starts[Pieces.runOf(starts, sample)];
  }

  private static final class InPlace extends TarCatalog implements Catalog.BySample {
    InPlace(List<TarShard> shards, ListingContext context) {
      super(shards, context);
    }

    @Override
    public StoredSample read(int sample, ReadBuffer buffer) {
      return shardOf(sample).read(within(sample), buffer);
    }
  }

  private static final class InPieces extends TarCatalog implements Catalog.ByPiece {
    private final Storage storage;
    private final int[] pieceStarts;
    private final List<Long> bytes = new ArrayList<>();

    InPieces(List<TarShard> shards, ListingContext context) {
      super(shards, context);
      storage = context.storage();
      IntStream.Builder ends = IntStream.builder().add(0);
      int sample = 0;
      for (TarShard shard : shards) {
        long most =
            shard.isCompressed || !shard.isInOrder() ? Long.MAX_VALUE : context.pieceBytes();
        long filled = 0;
        for (int number = 0; number < shard.keys.size(); number++) {
          filled += shard.bytesOf(number);
          sample++;
          if (filled >= most || number == shard.keys.size() - 1) {
            ends.add(sample);
            bytes.add(filled);
            filled = 0;
          }
        }
      }
      pieceStarts = ends.build().toArray();
    }

    @Override
    public int[] pieceStarts() {
      return pieceStarts;
    }

    @Override
    public long partitionKey(int sample) {
      return shardOf(sample).number;
    }

    @Override
    public long pieceBytes(int piece) {
      return bytes.get(piece);
    }

    @Override
    public List<StoredSample> readPiece(int piece) {
      int first = pieceStarts[piece];
      return shardOf(first)
          .read(within(first), within(first) + pieceStarts[piece + 1] - first, storage);
    }
  }
}
