package io.batchbus.pipeline.spec;

import io.batchbus.device.GpuAccess;
import io.batchbus.planner.shard.NodeRanks;
import io.batchbus.protocol.Frame;
import io.batchbus.protocol.Frame.Setting;
import io.batchbus.spec.StreamSettings;
import io.batchbus.text.Units;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.concurrent.ThreadLocalRandom;
import java.util.stream.Stream;

/**
 * The values of all options, with the defaults filled in. It is immutable, and has been checked.
 */
public final class StreamOptions {
  private static final int DEFAULT_REMOTE_THREADS = 16;

  private final Map<Option, String> given;
  private final Map<Option, Object> values = new EnumMap<>(Option.class);
  private final long randomSeed = ThreadLocalRandom.current().nextInt(Integer.MAX_VALUE);

  /**
   * Takes options as they were typed. Throws one exception for all their errors and those collected
   * so far.
   */
  public StreamOptions(Map<Option, String> given, OptionErrors errors) {
    this.given = Map.copyOf(given);
    for (Option option : Option.values()) {
      Optional.ofNullable(given.get(option))
          .or(option::defaultValue)
          .ifPresent(text -> errors.check(() -> values.put(option, option.parse(text))));
    }
    checkData(errors);
    checkMixture(errors);
    checkNetwork(errors);
    errors.throwIfAny();
  }

  private void checkData(OptionErrors errors) {
    if (isGiven(Option.CACHE_MAX_SIDE) && !is(Option.CACHE, "decoded")) {
      errors.add("--cache-max-side needs --cache decoded");
    }
    if (isGiven(Option.BOX_COLUMN) && !isGiven(Option.BOX_FORMAT)) {
      errors.add("--box-column needs --box-format");
    }
    if (isGiven(Option.BUCKET_BY) && isLockstep()) {
      errors.add(
          "--bucket-by excludes --pace lockstep, where all jobs have one order, whatever their batch sizes");
    }
    boolean isRescanned = isSet(Option.RESCAN);
    if (isWeighted() && (isRescanned || is(Option.SHUFFLE, false) || kindsOfWeights() > 1)) {
      errors.add("--weights and --balance-classes exclude each other, --rescan and --no-shuffle");
    }
    if (isRescanned && (isLockstep() || isGiven(Option.RANKS) || listens())) {
      errors.add("--rescan excludes --pace lockstep, --ranks, --listen and --peers");
    }
  }

  private void checkMixture(OptionErrors errors) {
    int sources = text(Option.MIXTURE).map(counts -> counts.split(",", -1).length).orElse(0);
    List<Double> shares = mixing().shares();
    if (sources == 0 && !mixing().equals(Frame.Mixing.NONE)) {
      errors.add("--shares and --epoch-length are for a mixture. Add a source with --mix");
    } else if (!shares.isEmpty() && shares.size() != sources) {
      errors.add(
          "--shares has %s for %s. Give one for each, as in 0.7,0.3"
              .formatted(Units.count(shares.size(), "number"), Units.count(sources, "source")));
    }
    if (sources > Mixtures.MAX_SOURCES) {
      errors.add(
          "a mixture may have %d sources. Name shards by one pattern"
              .formatted(Mixtures.MAX_SOURCES));
    }
    if (sources > 0
        && (isLockstep()
            || is(Option.SHUFFLE, false)
            || isSet(Option.RESCAN)
            || isGiven(Option.PEERS))) {
      errors.add(
          "a mixture excludes --pace lockstep, --no-shuffle, --rescan and --peers. To read several files as one source, name them by one pattern");
    }
  }

  /** Returns what the consumers of a mixture get unless they ask otherwise. */
  public Frame.Mixing mixing() {
    List<Double> shares =
        values.get(Option.SHARES) instanceof List<?> all
            ? all.stream().map(Double.class::cast).toList()
            : List.of();
    return new Frame.Mixing(shares, count(Option.EPOCH_LENGTH).orElse(0));
  }

  private void checkNetwork(OptionErrors errors) {
    if (isSet(Option.LOCALITY) && !isGiven(Option.RANKS)) {
      errors.add("--locality is for a job on several nodes, and needs --ranks");
    }
    if (isGiven(Option.REMOTE_THREADS) && !listens()) {
      errors.add("--remote-threads needs --listen");
    }
    int nodes = addresses(Option.PEERS).size();
    if (part()
        .filter(NodeRanks::localises)
        .filter(job -> job.ranks() * nodes != job.world() || job.firstRank() % job.ranks() != 0)
        .isPresent()) {
      errors.add("--locality needs equally many ranks on every node, and each node in --peers");
    }
  }

  /** Returns the options as they were typed. */
  Map<Option, String> given() {
    return given;
  }

  public boolean isGiven(Option option) {
    return given.containsKey(option);
  }

  public boolean is(Option option, Object value) {
    return value.equals(values.get(option));
  }

  public boolean isSet(Option flag) {
    return is(flag, true);
  }

  public Optional<String> text(Option option) {
    return get(option, String.class);
  }

  public Optional<Path> path(Option option) {
    return get(option, Path.class);
  }

  public Optional<Long> number(Option option) {
    return get(option, Long.class);
  }

  public Optional<Integer> count(Option option) {
    return number(option).map(Math::toIntExact);
  }

  public List<Address> addresses(Option option) {
    return values.get(option) instanceof List<?> all
        ? all.stream().map(Address.class::cast).toList()
        : List.of();
  }

  private <T> Optional<T> get(Option option, Class<T> type) {
    return Optional.ofNullable(type.cast(values.get(option)));
  }

  public int threads() {
    return count(Option.THREADS).orElseThrow();
  }

  public Duration stallTimeout() {
    return get(Option.STALL_TIMEOUT, Duration.class).orElseThrow();
  }

  public boolean failsOnError() {
    return is(Option.ON_ERROR, "fail");
  }

  public boolean isWeighted() {
    return kindsOfWeights() > 0;
  }

  private long kindsOfWeights() {
    return Stream.of(Option.WEIGHTS, Option.WEIGHT_VALUES).filter(this::isGiven).count()
        + (isSet(Option.BALANCE_CLASSES) ? 1 : 0);
  }

  public boolean listens() {
    return isGiven(Option.LISTEN) || isGiven(Option.PEERS);
  }

  public int remoteThreads() {
    return count(Option.REMOTE_THREADS)
        .orElse(listens() && !isGiven(Option.PEERS) ? DEFAULT_REMOTE_THREADS : 0);
  }

  public Optional<NodeRanks> part() {
    return get(Option.RANKS, NodeRanks.class)
        .map(
            job ->
                new NodeRanks(job.firstRank(), job.ranks(), job.world(), isSet(Option.LOCALITY)));
  }

  public boolean isLockstep() {
    return is(Option.PACE, "lockstep");
  }

  /**
   * The default seed is random, but 0 with ranks, since all nodes need the same, and 0 under {@code
   * load}, where the first job chooses a random pass instead.
   */
  public boolean hasRandomSeed() {
    return !isGiven(Option.SEED) && !isGiven(Option.RANKS) && !isSet(Option.ON_DEMAND);
  }

  public long seed() {
    return number(Option.SEED).orElse(hasRandomSeed() ? randomSeed : 0);
  }

  /** Returns the settings that change what consumers get, for a producer's stream too. */
  public List<Setting> delivery(boolean shuffled) {
    return List.of(
        new Setting("seed", String.valueOf(seed())),
        setting(Option.EPOCHS, "unlimited"),
        new Setting("shuffle", shuffled ? "yes" : "no"),
        setting(Option.PACE, ""),
        setting(Option.RANKS, "all"),
        setting(Option.LOCALITY, "no"),
        setting(Option.BUFFER, ""),
        setting(Option.JOIN_WINDOW, ""),
        setting(Option.STALL_TIMEOUT, ""));
  }

  /** Returns an option's value as canonical text, or the fallback if it has none. */
  Setting setting(Option option, String fallback) {
    return new Setting(
        option.key(),
        switch (values.get(option)) {
          case null -> fallback;
          case Boolean flag -> flag ? "yes" : "no";
          case Duration time -> Units.seconds(time);
          case Path path -> path.toAbsolutePath().normalize().toString();
          case List<?> all -> String.join(",", all.stream().map(Object::toString).toList());
          case Long bytes when option.type instanceof OptionType.Bytes && bytes % (1 << 20) == 0 ->
              (bytes >> 20) + "M";
          case Object other -> other.toString();
        });
  }

  /** Returns what the server needs, with the settings to show and the GPUs that it may use. */
  public StreamSettings settings(boolean shuffled, List<Setting> shown, Optional<GpuAccess> gpus) {
    List<Setting> all = new ArrayList<>(shown);
    gpus.flatMap(GpuAccess::own).ifPresent(id -> all.add(new Setting("device", id)));
    return new StreamSettings(
        shuffled,
        isLockstep(),
        seed(),
        count(Option.EPOCHS).orElse(0),
        count(Option.BUFFER).orElseThrow(),
        get(Option.JOIN_WINDOW, Double.class).orElseThrow(),
        stallTimeout(),
        number(Option.MEMORY).map(OptionalLong::of).orElse(OptionalLong.empty()),
        get(Option.IDLE_TIMEOUT, Duration.class),
        gpus,
        part(),
        all);
  }
}
