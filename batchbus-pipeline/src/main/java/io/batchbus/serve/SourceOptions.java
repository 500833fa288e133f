package io.batchbus.serve;

import io.batchbus.pipeline.spec.Option;
import java.nio.file.Path;
import java.util.EnumMap;
import java.util.Locale;
import java.util.Map;

/**
 * The options of {@link BatchServer.Builder} that say how its source is read and cached.
 *
 * @param <B> that builder
 */
public abstract sealed class SourceOptions<B> permits BatchServer.Builder {
  final Map<Option, String> options = new EnumMap<>(Option.class);

  SourceOptions() {}

  abstract B self();

  final B set(Option option, Object value) {
    var _ = option.parse(value.toString()); // So that a mistake is thrown where it is made.
    options.put(option, value.toString());
    return self();
  }

  /** Takes the labels from that folder's subfolders, or from that file's lines. */
  public B classes(Path folderOrList) {
    return set(Option.CLASSES, folderOrList);
  }

  /** Says how a folder makes samples: {@code classes}, {@code sidecars} or {@code unlabelled}. */
  public B layout(String kind) {
    return set(Option.LAYOUT, kind);
  }

  /** Names the column, or the suffix in tar shards, that holds the files to decode. */
  public B mediaColumn(String name) {
    return set(Option.MEDIA_COLUMN, name);
  }

  /** Names the column that holds the labels. */
  public B labelColumn(String name) {
    return set(Option.LABEL_COLUMN, name);
  }

  /**
   * Serves the boxes of a table or of shards.
   *
   * @param format {@code xyxy}, {@code xywh} or {@code cxcywh}, in pixels, or after {@code
   *     normalized-} as shares of the picture
   */
  public B boxFormat(String format) {
    return set(Option.BOX_FORMAT, format);
  }

  /** Names the column that holds the boxes. */
  public B boxColumn(String name) {
    return set(Option.BOX_COLUMN, name);
  }

  /** Names the column, suffix or folder that holds the masks, or is {@code none}. */
  public B maskColumn(String name) {
    return set(Option.MASK_COLUMN, name);
  }

  /** Sets where a manifest's relative paths start. The default is the manifest's folder. */
  public B base(String folderOrUrl) {
    return set(Option.BASE, folderOrUrl);
  }

  /** Leaves pictures and videos as they are stored, whatever their orientation tag says. */
  public B ignoreExif(boolean ignore) {
    return set(Option.IGNORE_EXIF, ignore);
  }

  /** Sets how much of Parquet, or of remote or gzipped shards, is shuffled at a time. */
  public B shuffleWindow(long bytes) {
    return set(Option.SHUFFLE_WINDOW, bytes);
  }

  /** Chooses the cache. The default is raw for remote sources, and none for others. */
  public B cache(BatchServer.Cache cache) {
    return set(Option.CACHE, cache.name().toLowerCase(Locale.ROOT));
  }

  /** Limits the cache. The default is half of the free memory, or of the free disk up to 100G. */
  public B cacheSize(long bytes) {
    return set(Option.CACHE_SIZE, bytes);
  }

  /** Sets where caches and listings are kept. */
  public B cacheDir(Path folder) {
    return set(Option.CACHE_DIR, folder);
  }

  /** Keeps the cache in memory, or on disk. */
  public B cacheInMemory(boolean inMemory) {
    return set(Option.CACHE_IN, inMemory ? "memory" : "disk");
  }

  /** Shrinks pictures whose longer side is over that, before they enter a decoded cache. */
  public B cacheMaxSide(int pixels) {
    return set(Option.CACHE_MAX_SIDE, pixels);
  }
}
