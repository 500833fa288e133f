package io.batchbus.pipeline.spec;

import static io.batchbus.pipeline.spec.Option.Group.ACCESS;
import static io.batchbus.pipeline.spec.Option.Group.DATA;
import static io.batchbus.pipeline.spec.Option.Group.DELIVERY;
import static io.batchbus.pipeline.spec.Option.Group.SERVING;

import io.batchbus.pipeline.image.geometry.Size;
import io.batchbus.pipeline.recipe.BuiltInRecipes;
import io.batchbus.pipeline.source.catalog.BoxFormat;
import io.batchbus.server.remote.RemoteScheduler;
import io.batchbus.server.source.PipelineSettings;
import io.batchbus.spec.StreamSettings;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.stream.Stream;

/**
 * Every option of a stream of the built-in pipeline: its type and limits, its default, and its
 * help. A default that depends on other options is a method of {@link StreamOptions}, and one that
 * depends on the data is applied when that is listed.
 */
public enum Option {
  RECIPE(
      DATA,
      new OptionType.Text("RECIPE"),
      BuiltInRecipes.NAMES.getFirst(),
      "A TOML file, or imagenet-train (default), imagenet-eval, cifar-train or cifar-eval."),
  /** A recipe that was made in code. See {@link RecipeJson}. */
  RECIPE_JSON(DATA, new OptionType.Text("JSON")),
  /** Where the relative paths of that recipe start. */
  RECIPE_FOLDER(DATA, new OptionType.File("FOLDER")),
  /** How many of the source's parts each source of a mixture has, as in {@code 1,3}. */
  MIXTURE(DATA, new OptionType.Text("COUNTS")),
  SIZE(
      DATA,
      new OptionType.Count("PIXELS", Size.MAX_SIDE),
      "The side of a built-in recipe's images. Default: 224, or 32 for cifar."),
  DTYPE(
      DATA,
      new OptionType.Choice("TYPE", List.of("float32", "float16", "uint8")),
      "float32, float16, or uint8, which is not normalised. Default: the recipe's, or float32."),
  THREADS(
      DATA,
      new OptionType.Count("N", PipelineSettings.MAX_THREADS),
      Math.min(PipelineSettings.MAX_THREADS, Runtime.getRuntime().availableProcessors()),
      "Decoding threads. Default: one for each core."),
  CLASSES(
      DATA,
      new OptionType.File("PATH"),
      "Take the labels from this folder's subfolders, or from this file's lines."),
  LAYOUT(
      DATA,
      new OptionType.Choice("KIND", List.of("classes", "sidecars", "unlabelled")),
      "How a folder or an archive makes samples: classes, sidecars or unlabelled. Default: found by its names."),
  MEDIA_COLUMN(
      DATA,
      new OptionType.Text("NAME"),
      "The column, or the suffix in tar shards, with the files to decode. Default: found by its name."),
  LABEL_COLUMN(
      DATA,
      new OptionType.Text("NAME"),
      "The column with the labels, or none. Default: found by its name."),
  BOX_FORMAT(
      DATA,
      new OptionType.Choice("FORMAT", BoxFormat.NAMES),
      "Serve the boxes of a table or of shards, which are xyxy, xywh or cxcywh. Add normalized- before it for shares of the picture."),
  BOX_COLUMN(
      DATA, new OptionType.Text("NAME"), "The column with the boxes. Default: found by its name."),
  MASK_COLUMN(
      DATA,
      new OptionType.Text("NAME"),
      "The column, suffix or folder with the masks, or none. Default: found by its name."),
  BASE(
      DATA,
      new OptionType.Text("PATH"),
      "The folder or URL that a manifest's or a table's paths start from. Default: its own."),
  IGNORE_EXIF(
      DATA,
      new OptionType.Flag(),
      "Leave pictures as they are stored, whatever their EXIF orientation, and videos whatever their rotation."),
  FETCHERS(
      DATA,
      new OptionType.Count("N", 1024),
      "Reads at once. Default: 96 of remote files, 32 of shards; decoding threads read local files."),
  SHUFFLE_WINDOW(
      DATA,
      new OptionType.Bytes(),
      "256M",
      "How much of Parquet, or of remote or gzipped shards, is shuffled at a time. Default: {}."),
  CACHE(
      DATA,
      new OptionType.Choice("KIND", List.of("off", "raw", "decoded")),
      "off, raw (the stored bytes) or decoded (pixels). Default: raw for remote sources, else off."),
  CACHE_SIZE(
      DATA,
      new OptionType.Bytes(),
      "Default: half of the free memory, or of the free disk up to 100G."),
  CACHE_IN(
      DATA,
      new OptionType.Choice("PLACE", List.of("memory", "disk")),
      "memory or disk. Default: disk, but memory for a decoded cache without --cache-dir."),
  CACHE_DIR(
      DATA, new OptionType.File("PATH"), "Where caches and listings are kept. Default: ~/.cache."),
  CACHE_MAX_SIDE(
      DATA,
      new OptionType.Count("PIXELS", Integer.MAX_VALUE),
      "With --cache decoded, shrink pictures whose longer side is over this."),

  SHUFFLE(
      SERVING,
      new OptionType.Flag(),
      "Default: training recipes shuffle, and eval recipes keep the folder's order."),
  BUCKET_BY(
      SERVING,
      new OptionType.Text("FIELD"),
      "Make batches of like samples, by a length such as audio_length, or by aspect_ratio."),
  ON_ERROR(
      SERVING,
      new OptionType.Choice("ACTION", List.of("skip", "fail")),
      "skip",
      "skip (default) a bad file with a warning, or fail the stream."),
  MAX_SKIPPED(
      SERVING,
      new OptionType.Count("N", Integer.MAX_VALUE),
      "Fail after more bad files than this. Default: 1%% of all, and at least 100."),
  WEIGHTS(
      SERVING,
      new OptionType.File("FILE"),
      "Draw each epoch with replacement, by this file's number for each sample."),
  /** An array of weights: little-endian doubles, in Base64. */
  WEIGHT_VALUES(SERVING, new OptionType.Text("BASE64")),
  BALANCE_CLASSES(
      SERVING,
      new OptionType.Flag(),
      "Draw each epoch with replacement, every class equally often."),
  SHARES(
      SERVING,
      new OptionType.Shares(),
      "Mix the sources in these shares, such as 0.7,0.3. Default: by their sizes."),
  EPOCH_LENGTH(
      SERVING,
      new OptionType.Count("N", Integer.MAX_VALUE),
      "The samples in an epoch of a mixture. Default: those of all its sources."),
  RESCAN(SERVING, new OptionType.Flag(), "Look for new files, rows or shards before each epoch."),
  /** Set by {@code load}: the spec names the stream, and its jobs start it again if it dies. */
  ON_DEMAND(SERVING, new OptionType.Flag()),
  /**
   * A job that changes its recipe keeps its server's listing, whatever has become of the source.
   */
  SAME_LISTING(SERVING, new OptionType.Flag()),
  /** The caller's variables that name the servers of remote storage, one on each line. */
  ENDPOINTS(SERVING, new OptionType.Text("LINES")),
  LISTEN(
      SERVING,
      new OptionType.Addresses(1),
      "Take calls here, from remote workers or peers. Default: nowhere, or this node's address in --peers."),
  PEERS(
      SERVING,
      new OptionType.Addresses(1024),
      "All nodes of a partitioned cache, with this one, in the same order on each."),
  REMOTE_THREADS(
      SERVING,
      new OptionType.Count("N", RemoteScheduler.MAX_THREADS),
      "How many threads of remote workers to keep busy. Default: 16 with --listen, but none with --peers."),

  SEED(
      DELIVERY,
      new OptionType.Int64(),
      "Fixes the order and the augmentation. Default: a random one."),
  EPOCHS(
      DELIVERY,
      new OptionType.Count("N", Integer.MAX_VALUE),
      "Give each consumer this many, and end when all have had them."),
  IDLE_TIMEOUT(
      DELIVERY, new OptionType.Time(), "End after this long without a consumer. Default: never."),
  PACE(
      DELIVERY,
      new OptionType.Choice("PACE", List.of("free", "lockstep")),
      "free",
      "free (default): nobody waits. lockstep: consumers stay within --buffer of each other."),
  BUFFER(
      DELIVERY,
      new OptionType.Count("N", StreamSettings.MAX_BUFFER),
      StreamSettings.DEFAULT_BUFFER,
      "How many batches are prepared ahead of a consumer. Default: {}."),
  JOIN_WINDOW(
      DELIVERY,
      new OptionType.Fraction(),
      StreamSettings.DEFAULT_JOIN_WINDOW,
      "In lockstep, a consumer that joins in this first part of an epoch is replayed its start. Default: {}."),
  STALL_TIMEOUT(
      DELIVERY,
      new OptionType.Time(),
      StreamSettings.DEFAULT_STALL_TIMEOUT.toSeconds() + "s",
      "The longest that a failing store, or in lockstep one consumer, can hold the stream up. Default: {}."),
  MEMORY(
      DELIVERY,
      new OptionType.Bytes(),
      "The most that the shared blocks may take, such as 2G. Default: half of what is free, up to 16G."),
  DEVICE(
      DELIVERY,
      new OptionType.Device(),
      "cpu",
      "Upload each row once for all consumers on this GPU, such as cuda:0, and on any other that several share. Default: {}."),
  RANKS(
      DELIVERY,
      new OptionType.Ranks(),
      "Serve this node's ranks of a job on several nodes, such as 4-7/8. The seed is then 0 by default."),
  LOCALITY(
      DELIVERY,
      new OptionType.Flag(),
      "With --ranks and --peers, each node takes the samples of a global batch that it caches."),

  TOKEN_FILE(
      ACCESS,
      new OptionType.File("FILE"),
      "The secret of all nodes. Default: the variable BATCHBUS_TOKEN."),
  TLS(
      ACCESS,
      new OptionType.File("FOLDER"),
      "Encrypt, with this folder's ca.crt, and to listen its tls.crt and tls.key.");

  /** Commands take options by the group. */
  public enum Group {
    /** How rows are made. */
    DATA,
    /** What only a stream of the built-in pipeline has. */
    SERVING,
    /** What a producer's stream has too. */
    DELIVERY,
    /** For whatever uses the network. */
    ACCESS
  }

  public final Group group;

  @SuppressWarnings("ImmutableEnumChecker") // They are records of constants.
  public final OptionType type;

  /** Empty for an option that only the clients give. */
  public final String help;

  private final String defaultValue;

  Option(Group group, OptionType type) {
    this(group, type, "");
  }

  Option(Group group, OptionType type, String help) {
    this(group, type, "", help);
  }

  Option(Group group, OptionType type, Object defaultValue, String help) {
    this.group = group;
    this.type = type;
    this.defaultValue = defaultValue.toString();
    this.help = help.replace("{}", this.defaultValue);
  }

  static Optional<Option> withKey(String key) {
    return Stream.of(values()).filter(option -> option.key().equals(key)).findAny();
  }

  /** Returns the default, as it would be typed. */
  Optional<String> defaultValue() {
    return defaultValue.isEmpty() ? Optional.empty() : Optional.of(defaultValue);
  }

  /** Returns its name in JSON and among a stream's settings. */
  public String key() {
    return name().toLowerCase(Locale.ROOT).replace('_', '-');
  }

  /** Returns its name on the command line. */
  public String flag() {
    return "--" + key();
  }

  /** Returns the value of a text, or throws an {@link OptionException} that names this option. */
  public Object parse(String text) {
    return type.parse(flag(), text);
  }
}
